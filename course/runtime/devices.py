"""Which devices this machine has, found without putting the caller at risk.

A broken driver can crash whoever loads it, so `probe.py` asks from a child process. This module
imports only the standard library, so that `course doctor` runs where the installation has failed.
"""

from __future__ import annotations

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
from numbers import Integral
from pathlib import Path
from typing import Any

BACKENDS = ("cuda", "vulkan", "cpu")  # in the order that "auto" tries them
KINDS = ("discrete", "integrated", "virtual", "software", "processor")  # the best first
PROBE_SECONDS = 120
LARGEST_SETTING = 1024  # Taichi aborts if it cannot start all the threads that it is asked for
HOW_TO_GET = {
    "cuda": "It needs an NVIDIA GPU and its driver.",
    "vulkan": "It needs a GPU's Vulkan driver (Debian, Ubuntu: apt install mesa-vulkan-drivers).",
    "cpu": "It needs a working installation of Taichi.",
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
    kind: str  # one of KINDS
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


def choose_device(backend: str | None = None, index: int | None = None) -> Device:
    """The device that the user asks for: by these arguments, or else through the environment."""
    name = (os.environ.get("COURSE_BACKEND") or "auto") if backend is None else backend
    if not isinstance(name, str) or name.strip().lower() not in ("auto", *BACKENDS):
        source = "$COURSE_BACKEND" if backend is None else "backend"
        raise ValueError(f"{source} is {name!r}, but must be auto, cuda, vulkan or cpu")
    return find_device(name.strip().lower(), whole_setting("device", index, least=0))


def whole_setting(name: str, value: int | None, least: int) -> int | None:
    """An argument of `course.init`, or else its variable $COURSE_NAME, or else None."""
    given: object = value
    if value is None:
        name = f"$COURSE_{name.upper()}"
        text = os.environ.get(name[1:], "").strip()
        if not text:
            return None
        given = int(text) if text.isdecimal() else text
    if not isinstance(given, Integral) or not least <= int(given) <= LARGEST_SETTING:
        raise ValueError(
            f"{name} is {given!r}, but must be a whole number from {least} to {LARGEST_SETTING}"
        )
    return int(given)


def find_device(backend: str, index: int | None = None) -> Device:
    """A device that runs kernels: the one at `index`, or else the best."""
    if backend == "auto":
        for name in ("cuda", "vulkan"):
            with contextlib.suppress(BackendUnavailableError):
                device = pick_device(name, index)
                if device.kind != "software":  # a GPU imitated on the CPU is slower than the CPU
                    return _tried(device)
    if backend in ("auto", "cpu"):
        return list_devices("cpu")[0]
    return _tried(pick_device(backend, index))


def pick_device(backend: str, index: int | None = None) -> Device:
    """The device at `index`, or else the best, without trying it."""
    devices = list_devices(backend)
    if index is None:
        return min(devices, key=lambda device: KINDS.index(device.kind))
    if index >= len(devices):
        choices = ", ".join(f"{device.index} ({device.name})" for device in devices)
        raise ValueError(f"device is {index}, but {backend} has only: {choices}")
    return devices[index]


def working_dtypes(device: Device) -> list[str]:
    """Run kernels on the device now, whatever is remembered, and name the dtypes that work."""
    try:
        return list(_ask("dtypes", device.backend, **device.environment()))
    except BackendUnavailableError:  # one dtype may have crashed a driver that works otherwise
        with contextlib.suppress(OSError, ImportError):
            _memo(device).unlink()
        _ask("try", device.backend, **device.environment())
        return []


def _tried(device: Device) -> Device:
    """Run a kernel on the device. That takes seconds, so a success is remembered on disk."""
    memo = _memo(device)
    with contextlib.suppress(OSError):
        if memo.exists():
            return device
    _ask("try", device.backend, **device.environment())
    with contextlib.suppress(OSError):  # a read-only home costs only time
        memo.parent.mkdir(parents=True, exist_ok=True)
        memo.touch()
    return device


def _memo(device: Device) -> Path:
    import platformdirs

    setting = hashlib.sha256(f"{device} {sys.executable} {platform.release()}".encode())
    return platformdirs.user_cache_path("kernel-course") / "tried" / setting.hexdigest()[:16]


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
