"""Limits, running out of memory, and long runs that must leave it flat."""

import sys

import numpy as np
import pytest

import course
from course.runtime import memory
from course.runtime.backend import session
from course.runtime.dtypes import fill
from course.runtime.tensor import empty
from tests.processes import run_script

MEGABYTE = 2**20
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it reads Linux's /proc")

# Prints the growth of resident memory in megabytes, in a process that nothing else has touched.
GROWTH = """
    import gc, pathlib, numpy as np, course

    def resident():
        course.sync()
        gc.collect()
        return int(pathlib.Path("/proc/self/statm").read_text().split()[1]) / 256

    def growth(step, warm_up, times):
        for n in range(warm_up):
            step(n)
        before = resident()
        for n in range(warm_up, warm_up + times):
            step(n)
        print(resident() - before)
"""


@pytest.mark.parametrize(("count", "dtype"), [(2**30 + 1, np.uint8), (2**29 + 1, np.float32)])
def test_a_tensor_past_the_limit_is_refused_before_anything_is_allocated(backend, count, dtype):
    held = session().pool.held_bytes
    with pytest.raises(ValueError, match=r"at most 1,073,741,824 elements and 2 GiB"):
        course.tensor(np.broadcast_to(dtype(0), count))
    with pytest.raises(ValueError, match="too many for a Tensor"):
        course.ops.relu(np.broadcast_to(dtype(0), count))
    assert session().pool.held_bytes == held


@pytest.mark.slow
def test_a_tensor_at_the_limit_works(backend, tmp_path):
    code = """
        from course.runtime.dtypes import fill
        from course.runtime.tensor import empty

        values = fill(empty((2**29,)), 3).numpy()
        assert values.min() == values.max() == 3
    """
    run_script(tmp_path, code)


@on_linux
def test_holding_more_than_the_device_has_is_a_memory_error(backend, request):
    if backend.real_gpu and hasattr(request.config, "workerinput"):
        pytest.skip("it would leave the other workers no memory; run it without -n")
    held = []
    with pytest.raises(MemoryError, match="the device is out of memory"):
        while len(held) < 10_000:
            held.append(empty((2**28,)))  # never written, so the host gives them no real pages
    held.clear()
    session().pool.release_spare()
    assert course.ops.relu([-1, 2]).tolist() == [0, 2]


def test_spare_blocks_are_given_up_before_memory_runs_out(cpu, monkeypatch):
    session().pool.release_spare()
    most = session().pool.held_bytes + 50 * MEGABYTE
    monkeypatch.setattr(memory, "room_on_host", lambda held: most - held)
    first = empty((30 * MEGABYTE,), np.uint8)
    with pytest.raises(MemoryError, match="no 40 MB to add"):
        empty((40 * MEGABYTE,), np.uint8)
    del first
    assert fill(empty((40 * MEGABYTE,), np.uint8), 1).numpy().all()


@on_linux
def test_a_loop_keeps_its_blocks_but_a_job_that_is_long_over_does_not(cpu, monkeypatch):
    pool, clock = memory.Pool(session().runtime, on_host=True), [memory.monotonic()]
    monkeypatch.setattr(memory, "MOST_SPARE_BYTES", MEGABYTE)
    monkeypatch.setattr(memory, "monotonic", lambda: clock[0])
    activations = [pool.take(MEGABYTE) for _ in range(4)]
    del activations
    pool.take(1024)  # as a backward pass would, when most of them are spare
    assert pool.held_bytes == 4 * MEGABYTE + 1024
    clock[0] += memory.RECENT_SECONDS + 1
    pool.take(2048)
    assert (pool.held_bytes, pool.peak_bytes) == (2048, 4 * MEGABYTE + 1024)
    pool.release_spare()


def test_a_loop_gets_the_same_blocks_in_whatever_order_it_frees_them(cpu):
    pool, passes = memory.Pool(session().runtime, on_host=True), []
    for first in 0, 2, 1, 0:
        held = [pool.take(1024) for _ in range(3)]
        passes.append([id(buffer.block) for buffer in held])
        del held[first], held[:]
    assert passes[1] == passes[2] == passes[3]
    pool.release_spare()


def test_a_driver_that_refuses_memory_leaves_the_process_working(backend, tmp_path):
    if backend.is_gpu and not backend.software:
        pytest.skip("a limit on the process does not reach a GPU's own memory")
    code = """
        import pathlib, resource, numpy as np, pytest, course

        large = np.ones(2**24, np.float32)
        kept = course.tensor(large)
        small = course.ops.relu(course.tensor([-1, 2], np.float32))
        small.numpy()
        size = int(pathlib.Path("/proc/self/statm").read_text().split()[0]) * 4096
        resource.setrlimit(resource.RLIMIT_AS, (size + 2**25, -1))
        held = []
        with pytest.raises(MemoryError, match="the device is out of memory"):
            while len(held) < 100:
                held.append(course.runtime.tensor.empty(large.shape))
        if course.init().is_gpu:
            with pytest.raises(MemoryError, match="to copy a Tensor"):
                kept.write(large)
        held.clear()
        assert course.ops.relu(small).numpy().tolist() == [0, 2]
    """
    run_script(tmp_path, code)


@on_linux
def test_writing_to_one_tensor_again_and_again_leaves_memory_flat(backend, tmp_path):
    code = """
    import resource

    values = np.ones(2_500_000, np.float32)
    x = course.tensor(values)
    x.numpy()
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    for _ in range(60):
        x.write(values)
    print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024)
    """
    assert float(run_script(tmp_path, GROWTH + code).stdout) < 60  # the writes come to 600


@on_linux
def test_taichis_own_arrays_are_freed_after_a_wait(backend, tmp_path):
    code = """
    import taichi as ti

    @ti.kernel
    def fill(array: ti.types.ndarray(), first: ti.types.ndarray()):
        for i in array:
            array[i] = 1
        first[0] = array[0]

    x = course.tensor(np.ones(4, np.float32))
    for _ in range(5):
        x += 1  # from here on, Vulkan's waits can do without Taichi

    def step(n):
        array = ti.ndarray(ti.i32, 4 << 20)
        fill(array, np.zeros(1, np.int32))
        course.sync()

    growth(step, 3, 25)
    """
    assert float(run_script(tmp_path, GROWTH + code).stdout) < 100  # the arrays come to 400


@on_linux
def test_a_long_fit_leaves_memory_flat(backend, tmp_path):
    code = """
    x = np.random.default_rng(0).normal(size=(200, 20))
    growth(lambda _: course.logreg.LogisticRegression(0.1, 256).fit(x, x[:, 0] > 0), 1, 1)
    """
    assert float(run_script(tmp_path, GROWTH + code).stdout) < 15  # a driver's leak came to 44


@on_linux
@pytest.mark.slow
def test_10_000_op_calls_leave_memory_flat(backend, tmp_path):
    code = """
    def step(n):
        x = np.full(1 + n * 7919 % 20_000, n, np.float32)
        assert np.array_equal(course.ops.relu(x), x)

    growth(step, 500, 10_000)
    """
    assert float(run_script(tmp_path, GROWTH + code).stdout) < 10  # the arrays come to 1,500


@on_linux
@pytest.mark.slow
def test_200_model_runs_leave_memory_flat(backend, tmp_path):
    code = """
    model = course.inference.load(course.data.bundled("small.onnx")).compile()
    images = course.data.read_cifar(course.data.bundled("cifar10_test_1000.bin"))[0][:2] / 255
    expected = model.predict(images)

    def step(n):
        count = 1 + n % 2
        np.testing.assert_allclose(model.predict(images[:count]), expected[:count], atol=1e-3)

    growth(step, 10, 200)
    """
    assert float(run_script(tmp_path, GROWTH + code).stdout) < 10


@on_linux
@pytest.mark.slow
def test_50_changes_of_backend_leave_memory_flat(backend, tmp_path):
    code = f"""
    import taichi as ti

    old = []

    def step(n):
        course.init({backend.name!r}, threads=1) if n % 2 else course.init("cpu", threads=2)
        x, theirs = course.tensor(np.full(2**20, n, np.float32)), ti.ndarray(ti.f32, 2**20)
        theirs.fill(n)
        old.append((x, theirs))
        del old[-3:-2]  # collected late, when new arrays have their addresses
        gc.collect()
        assert (course.ops.relu(x).numpy() == n).all() and (theirs.to_numpy() == n).all()

    growth(step, 6, 50)
    """
    most = 100 if backend.name == "cuda" else 40  # there, Taichi alone keeps 2 MB of each start
    assert float(run_script(tmp_path, GROWTH + code).stdout) < most  # the arrays come to 600
