"""Start Taichi on the chosen device, and keep track of the one session that is running."""

import atexit
import gc
import os
import threading
from dataclasses import dataclass, field
from typing import Any

import taichi as ti

from course._taichi.launching import is_open_to_us
from course._taichi.runtime import Runtime, choose_vulkan_device, start
from course.runtime.cuda import Stream
from course.runtime.devices import Device, choose_device, pick_device, whole_setting
from course.runtime.memory import Pool
from course.runtime.vulkan import Queue

# Taichi compiles and launches one kernel at a time, and widget callbacks come on other threads.
LOCK = threading.RLock()


@dataclass(frozen=True)
class Backend:
    """Where kernels run."""

    name: str  # "cuda", "vulkan" or "cpu"
    device: str
    software: bool = False  # a Vulkan driver that imitates a GPU on the CPU
    threads: int = 1  # CPU threads that share a kernel on the cpu backend
    int64: bool = True  # whether kernels can use 64-bit integers, which some Vulkan drivers lack

    @property
    def is_gpu(self) -> bool:
        """Whether kernels have blocks, shared memory and subgroups. Software Vulkan has them."""
        return self.name != "cpu"

    @property
    def real_gpu(self) -> bool:
        return self.is_gpu and not self.software

    def __str__(self) -> str:
        threads = "" if self.is_gpu else f", {self.threads} thread{'s' * (self.threads > 1)}"
        return f"{self.name} ({self.device}{threads})"


@dataclass(eq=False)
class Session:
    """One start of Taichi. Device memory and compiled kernels last as long as it does."""

    backend: Backend
    device: Device
    runtime: Runtime
    pool: Pool
    compiled: dict[Any, Any] = field(default_factory=dict)
    queued: int = 0  # the weight of the launches since the last sync
    stream: Stream | None = None  # on CUDA, for the launches that go straight to the driver
    this_thread: threading.local = field(default_factory=threading.local)

    @property
    def alive(self) -> bool:
        return self.runtime.alive

    def enter(self) -> None:
        """CUDA lets a thread allocate, wait or shut down only after it has launched a kernel."""
        if self.backend.name == "cuda" and not hasattr(self.this_thread, "entered") and self.alive:
            with LOCK:
                _warm_up()
            self.this_thread.entered = True

    def sync(self) -> None:
        with LOCK:
            self.runtime.synchronize()
            self.queued = 0


_session: Session | None = None
_pointed_at: dict[str, Device] = {}  # for each backend, where a plain `ti.init` would now go


def init(
    backend: str | None = None, *, device: int | None = None, threads: int | None = None
) -> Backend:
    """Choose where kernels run. First use calls this, and calling it again is safe.

    backend: "auto", "cuda", "vulkan" or "cpu". Default: $COURSE_BACKEND, else "auto", which takes
        CUDA, then Vulkan on a real GPU (but not on a Mac), then the CPU. It passes over a GPU
        that gives wrong values.
    device: which GPU, numbered as `course doctor` lists them. Default: $COURSE_DEVICE, or the best.
    threads: how many the cpu backend uses. Default: $COURSE_THREADS, or one for each core.

    A change of any of the three restarts Taichi, and earlier Tensors can no longer be used.
    """
    threads = whole_setting("threads", threads, least=1) or available_cores()
    return start_on(choose_device(backend, device), threads)


def start_on(device: Device, threads: int = 1) -> Backend:
    """As `init`, but on a device that may not have been checked."""
    threads, software = threads if device.backend == "cpu" else 1, device.kind == "software"
    return _start(device, Backend(device.backend, device.name, software, threads, device.int64))


def session() -> Session:
    """The running session, started if need be."""
    if _session is None:
        init()
    elif not _session.runtime.alive:  # the user has called ti.init or ti.reset
        _start(_session.device, _session.backend)
    assert _session is not None
    _session.enter()
    return _session


@atexit.register
def _enter_to_shut_down() -> None:
    if _session is not None:
        _session.enter()


def current() -> Backend:
    """The backend in use, started if need be."""
    return session().backend


def running() -> Backend | None:
    """The backend in use, or None if the course has not started one."""
    return _session.backend if _session and _session.alive else None


def sync() -> None:
    """Wait until the device has finished every kernel launched so far."""
    session().sync()


def available_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@ti.kernel
def _warm_up():
    pass


def _start(device: Device, backend: Backend) -> Backend:
    global _session
    with LOCK:
        ours = _session if _session and _session.alive else None
        if ours and (ours.device, ours.backend) == (device, backend):
            return ours.backend
        if ours and ours.pool.lent:
            gc.collect()
            if ours.pool.lent:
                raise ValueError(
                    "another library still shares a Tensor's memory, which a change of backend "
                    "would free; delete what its from_dlpack returned, or keep a clone of it"
                )
        _enter_to_shut_down()
        if ours or not _started_by_user(device, backend):
            _restart_taichi(device, backend)
        _warm_up()  # other threads may launch only after this one has
        can_repeat = backend.name == "vulkan" and is_open_to_us()
        runtime = Queue(LOCK, _warm_up) if can_repeat else Runtime()
        pool = Pool(runtime, on_host=device.kind in ("processor", "software"))
        _session = Session(backend, device, runtime, pool)
        return backend


def _settings(backend: Backend) -> dict[str, Any]:
    threads = {} if backend.is_gpu else {"cpu_max_num_threads": backend.threads}
    return {"arch": getattr(ti, backend.name), "default_fp": ti.f32, "default_ip": ti.i32} | threads


def _started_by_user(device: Device, backend: Backend) -> bool:
    """Whether a `ti.init` has set up just what we would. Joining it keeps the user's arrays."""
    if not Runtime().was_started_with(**_settings(backend)):
        return False
    return device == _pointed_at.setdefault(device.backend, pick_device(device.backend))


def _restart_taichi(device: Device, backend: Backend) -> None:
    earlier = _pointed_at.get(device.backend)
    if device.backend == "cuda" and earlier not in (None, device):
        raise ValueError(f"device is {device.index}, but CUDA changes GPU only in a new process")
    if device != earlier:
        os.environ.update(device.environment())
    _pointed_at[device.backend] = device
    if device.backend == "vulkan":
        choose_vulkan_device(device.index)
    start(**_settings(backend) | {"cpu_max_num_threads": backend.threads})
