"""Which devices this machine has, found without putting the caller at risk.

A broken driver can crash whoever loads it, so `probe.py` asks from a child process. This module
does not import Taichi.
"""

import contextlib
import functools
import hashlib
import json
import os
import platform
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import platformdirs

BACKENDS = ("cuda", "vulkan", "cpu")  # in the order that "auto" tries them
KINDS = ("discrete", "integrated", "virtual", "software")  # the best first
PROBE_SECONDS = 120
HOW_TO_GET = {
    "cuda": "It needs an NVIDIA GPU and its driver.",
    "vulkan": "It needs a GPU's Vulkan driver (Debian, Ubuntu: apt install mesa-vulkan-drivers).",
}


class BackendUnavailableError(OSError):
    """A backend does not work on this machine. `reason` says what went wrong."""

    def __init__(self, backend: str, reason: str) -> None:
        super().__init__(
            f"the {backend} backend is not available: {reason}. {HOW_TO_GET[backend]} "
            "Run `course doctor` for more, or use the cpu backend."
        )
        self.reason = reason


@dataclass(frozen=True)
class Device:
    backend: str
    index: int
    name: str
    kind: str  # one of KINDS, or "processor"
    driver: int = 0

    def environment(self) -> dict[str, str]:
        """The variables that point Taichi at this device."""
        if self.backend == "vulkan":
            return {"TI_VISIBLE_DEVICE": str(self.index)}
        if self.backend == "cuda" and self.index > 0:  # Taichi takes the first that it can see
            visible = os.environ.get("CUDA_VISIBLE_DEVICES")
            chosen = visible.split(",")[self.index] if visible else str(self.index)
            return {"CUDA_VISIBLE_DEVICES": chosen}
        return {}


def list_devices(backend: str) -> list[Device]:
    """The backend's devices, in the driver's order."""
    if backend == "cpu":
        return [Device("cpu", 0, _processor_name(), "processor")]
    found = _ask("list", backend)
    if not found:
        raise BackendUnavailableError(backend, "its driver reports no device")
    return [Device(backend, index, **device) for index, device in enumerate(found)]


def find_device(backend: str, index: int | None = None) -> Device:
    """A device that runs kernels: the one at `index`, or else the best."""
    if backend == "auto":
        for name in ("cuda", "vulkan"):
            with contextlib.suppress(BackendUnavailableError):
                device = _pick(name, index)
                if device.kind != "software":  # a GPU imitated on the CPU is slower than the CPU
                    return _tried(device)
    if backend in ("auto", "cpu"):
        return list_devices("cpu")[0]
    return _tried(_pick(backend, index))


def _pick(backend: str, index: int | None) -> Device:
    devices = list_devices(backend)
    if index is None:
        return min(devices, key=lambda device: KINDS.index(device.kind))
    if index >= len(devices):
        choices = ", ".join(f"{device.index} ({device.name})" for device in devices)
        raise ValueError(f"device is {index}, but {backend} has only: {choices}")
    return devices[index]


def _tried(device: Device) -> Device:
    """Run a kernel on the device. That takes seconds, so a success is remembered on disk."""
    setting = hashlib.sha256(f"{device} {sys.executable} {platform.release()}".encode())
    memo = platformdirs.user_cache_path("kernel-course") / "tried" / setting.hexdigest()[:16]
    with contextlib.suppress(OSError):
        if memo.exists():
            return device
    _ask("try", device.backend, **device.environment())
    with contextlib.suppress(OSError):  # a read-only home costs only time
        memo.parent.mkdir(parents=True, exist_ok=True)
        memo.touch()
    return device


def _ask(question: str, backend: str, **variables: str) -> Any:
    reply = _run_probe(question, backend, **variables)
    if "error" in reply:
        raise BackendUnavailableError(backend, reply["error"])
    return reply["answer"]


@functools.cache
def _run_probe(question: str, backend: str, **variables: str) -> Any:
    command = [sys.executable, str(Path(__file__).with_name("probe.py")), question, backend]
    inherited = {name: value for name, value in os.environ.items() if name != "TI_ARCH"}
    try:
        child = subprocess.run(
            command, env=inherited | variables, capture_output=True, timeout=PROBE_SECONDS
        )
    except subprocess.TimeoutExpired:
        return {"error": f"its driver gave no answer in {PROBE_SECONDS} s"}
    replies = re.findall(rb'^\{"(?:answer|error)".*', child.stdout, re.MULTILINE)
    if child.returncode or not replies:
        return {"error": f"it crashed a test process (status {child.returncode})"}
    return json.loads(replies[-1])


@functools.cache
def _processor_name() -> str:
    with contextlib.suppress(OSError):
        if found := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            return found[1]
    return platform.processor() or platform.machine()
