import errno
import os

import pytest

from course.data.atomic import atomic_write


@pytest.fixture
def earlier(tmp_path):
    path = tmp_path / "model"
    path.write_bytes(b"earlier")
    return path


def test_the_file_changes_only_at_the_end(earlier):
    with atomic_write(earlier) as file:
        file.write(b"later")
        file.flush()
        assert earlier.read_bytes() == b"earlier"
    assert earlier.read_bytes() == b"later"
    assert list(earlier.parent.iterdir()) == [earlier]


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(errno.ENOSPC, "disk full")])
def test_a_failure_leaves_the_earlier_file_and_no_draft(earlier, failure):
    with pytest.raises(type(failure)), atomic_write(earlier) as file:
        file.write(b"half")
        raise failure
    assert earlier.read_bytes() == b"earlier"
    assert list(earlier.parent.iterdir()) == [earlier]


@pytest.mark.parametrize("name", ["absent/model", "model/inside", "."])
def test_an_error_names_the_users_path(earlier, name):
    path = earlier.parent / name
    with pytest.raises(OSError) as error, atomic_write(path):
        pass
    assert error.value.filename == str(path)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX links and permissions")
def test_links_and_permissions_survive(earlier):
    earlier.chmod(0o600)
    link = earlier.with_name("link")
    link.symlink_to(earlier)
    with atomic_write(link) as file:
        file.write(b"later")
    assert link.is_symlink()
    assert earlier.read_bytes() == b"later"
    assert earlier.stat().st_mode & 0o777 == 0o600


@pytest.mark.skipif(os.name != "posix", reason="needs named pipes")
def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        with atomic_write(pipe) as file:
            file.write(b"through")
        assert reader.read() == b"through"
    assert pipe.is_fifo()
