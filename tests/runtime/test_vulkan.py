"""A launch that Vulkan's driver repeats does what Taichi's would, and in the same order."""

import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest
import taichi as ti

import course
from course.runtime import vulkan, vulkan_driver
from course.runtime.annotations import IntVector, Vector
from course.runtime.backend import session
from course.runtime.binding import MOST_QUEUED, Launch
from tests.processes import run_script

PRIME = 10_007


@ti.kernel
def mix(x: IntVector, digit: ti.i32):
    for i in x:
        x[i] = (3 * x[i] + digit) % PRIME


def mixed(digits, value=0):
    """Any other order of the digits, or one more or less, gives another number."""
    for digit in digits:
        value = (3 * value + digit) % PRIME
    return value


def zeros(count=4):
    return course.tensor(np.zeros(count, np.int32))


@pytest.fixture
def queue(backend):
    runtime = session().runtime
    if not isinstance(runtime, vulkan.Queue):
        assert backend.name != "vulkan" or sys.platform != "linux"
        pytest.skip("this is for Vulkan on Linux")
    runtime.forget()
    runtime._seen.clear()
    return runtime


@pytest.fixture
def through_taichi(monkeypatch):
    """The launches that Taichi has made."""
    made, usual = [], Launch.through_taichi
    monkeypatch.setattr(Launch, "through_taichi", lambda self: (made.append(self), usual(self)))
    return made


def test_taichi_is_left_out_of_a_launch_that_keeps_coming_up(queue, through_taichi):
    x = zeros()
    for _ in range(100):
        course.launch(mix, x, 1)
    assert len(through_taichi) < 10  # two, unless the host stalls
    assert x.numpy().tolist() == [mixed([1] * 100)] * 4


def test_and_out_of_a_recording(queue, through_taichi):
    x, digits = zeros(), list(range(MOST_QUEUED + 5))
    with course.record() as step:
        for digit in digits:
            course.launch(mix, x, digit)
    step.run(times=30)
    assert len(through_taichi) < 10 * len(digits)
    assert x.numpy()[0] == mixed(digits * 30)


@pytest.mark.parametrize("most_kept", [vulkan.MOST_KEPT, 6])
def test_launches_copies_and_waits_keep_their_order(queue, monkeypatch, most_kept):
    monkeypatch.setattr(vulkan, "MOST_KEPT", most_kept)
    rng, tensors, expected = np.random.default_rng(0), [zeros(), zeros()], [0, 0]
    with course.record() as step:
        for digit in 5, 6, 7:
            course.launch(mix, tensors[0], digit)
    for turn in range(600):
        which, action = rng.integers(2), rng.integers(12)
        x = tensors[which]
        if action == 0:
            x.write(np.full(4, turn))
            expected[which] = turn
        elif action == 1:
            assert x.numpy().tolist() == [expected[which]] * 4
        elif action == 2:
            rng.choice([course.sync, ti.sync])()
        elif action == 3:
            step.run()
            expected[0] = mixed([5, 6, 7], expected[0])
        else:
            digit = turn if action == 4 else int(action) % 3
            course.launch(mix, x, digit)
            expected[which] = mixed([digit], expected[which])
        assert len(queue._kept) <= most_kept
    assert [x.numpy()[0] for x in tensors] == expected


def test_a_kernel_that_is_called_directly_keeps_its_place(queue):
    total = ti.field(ti.i32, ())

    @ti.kernel
    def add(digit: ti.i32):
        total[None] = (3 * total[None] + digit) % PRIME

    for _ in range(20):
        course.launch(add, 1)
        add(2)
    assert total[None] == mixed([1, 2] * 20)


def test_a_view_of_the_same_memory_is_another_launch(queue):
    x = zeros()
    for _ in range(5):
        course.launch(mix, x, 1)
        course.launch(mix, x.view((2,)), 1)
    assert x.numpy().tolist() == [mixed([1] * 10)] * 2 + [mixed([1] * 5)] * 2


def test_a_repeated_launch_draws_new_random_numbers(queue):
    @ti.kernel
    def draw(x: Vector):
        for i in x:
            x[i] = ti.random()

    x, drawn = course.tensor(np.zeros(4, np.float32)), set()
    for _ in range(6):
        course.launch(draw, x)
        drawn.add(x.numpy().tobytes())
    assert len(drawn) == 6


def test_memory_that_goes_back_to_the_driver_is_in_no_kept_launch(queue):
    for _ in range(10):  # a new block often gets the identity of the last
        x = zeros()
        for _ in range(5):
            course.launch(mix, x, 1)
        assert x.numpy()[0] == mixed([1] * 5)
        del x
        session().pool.release_spare()
        assert not queue._kept


def test_a_stall_that_makes_taichi_submit_loses_and_repeats_nothing(queue, monkeypatch):
    x, restart = zeros(), queue._recorder.restart_clock
    with course.record() as step:
        for digit in 1, 2, 3:
            course.launch(mix, x, digit)
    monkeypatch.setattr(queue._recorder, "restart_clock", lambda: (restart(), time.sleep(0.005)))
    step.run(times=5)
    assert not queue._kept
    assert x.numpy()[0] == mixed([1, 2, 3] * 5)


def test_an_error_leaves_no_half_of_a_recording(queue, monkeypatch):
    x, usual = zeros(), Launch.through_taichi
    with course.record() as step:
        for digit in 1, 2:
            course.launch(mix, x, digit)
    step.run(times=2)

    def fail_the_second(launch):
        if launch.arguments[1] == 2:
            raise MemoryError
        usual(launch)

    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(Launch, "through_taichi", fail_the_second)
        step.run()
    x.write(np.zeros(4))
    step.run(times=3)
    assert x.numpy()[0] == mixed([1, 2] * 3)


def test_ctrl_c_loses_no_launch_that_had_returned(queue, monkeypatch):
    x, end = zeros(), vulkan_driver.end
    for digit in 1, 1, 1:
        course.launch(mix, x, digit)
    course.sync()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(vulkan_driver, "end", lambda b: (signal.raise_signal(signal.SIGINT), end(b)))
        course.launch(mix, x, 2)  # new, so Taichi holds it until the next one
        course.launch(mix, x, 1)
        course.launch(mix, x, 2)  # which is now to be kept, in case the host had stalled
    assert x.numpy()[0] in (mixed([1, 1, 1, 2, 1]), mixed([1, 1, 1, 2, 1, 2]))


def test_no_kept_launch_holds_a_field_that_is_destroyed(queue):
    @ti.kernel
    def touch(field: ti.template()):
        field[0] += 1

    builder, field = ti.FieldsBuilder(), ti.field(ti.i32)
    builder.dense(ti.i, 8).place(field)
    tree = builder.finalize()
    for _ in range(10):
        course.launch(touch, field)
    assert field[0] == 10 and queue._kept
    tree.destroy()
    assert not queue._kept


def test_threads_share_the_queue(queue):
    def work(digit):
        x = zeros()
        for _ in range(50):
            course.launch(mix, x, digit)
        return x.numpy()[0]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(8))) == [mixed([digit] * 50) for digit in range(8)]
    queue.forget()  # their command buffers, once the threads are gone


@pytest.mark.parametrize("use", ["call", "write"])
def test_another_thread_does_not_get_into_a_kept_launch(queue, monkeypatch, use):
    ours, theirs, usual = zeros(), ti.ndarray(ti.i32, 4), Launch.through_taichi
    other = {"call": lambda: mix(theirs, 1), "write": lambda: theirs.__setitem__(0, 1)}[use]
    other()
    theirs.fill(0)
    with course.record() as step:
        for digit in 2, 3:
            course.launch(mix, ours, digit)
    step.run(times=2)
    with ThreadPoolExecutor(1) as pool, monkeypatch.context() as patch:

        def let_it_try(launch):
            if launch.arguments[1] == 3:
                wait([pool.submit(other)], timeout=0.05)
                queue._recorder.restart_clock()
            usual(launch)

        patch.setattr(Launch, "through_taichi", let_it_try)
        step.run()
    step.run(times=4)
    assert (ours.numpy()[0], theirs[0]) == (mixed([2, 3] * 7), 1)


def test_a_restart_and_an_exit_with_launches_on_their_way(queue, tmp_path):
    script = """
        import atexit

        def count_to_ten():
            x = course.tensor(np.zeros(100_000, np.float32))
            for _ in range(10):
                x += 1
            print("sum", x.numpy()[0])
            for _ in range(10):
                x += 1

        atexit.register(count_to_ten)  # it runs after the package has tidied up
        import numpy as np, taichi as ti, course

        for end in ti.reset, lambda: course.init("cpu"), lambda: None:
            course.init("vulkan")
            count_to_ten()
            end()
    """
    child = run_script(tmp_path, script)
    assert child.stdout.count("sum 10.0") == 4
    assert "Error" not in child.stderr
