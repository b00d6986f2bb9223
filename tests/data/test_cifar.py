import io
import pickle
import tarfile

import numpy as np
import pytest

from course.data import CIFAR_CLASSES, bundled, cifar, read_cifar

RECORDS = bundled("cifar10_test_1000.bin").read_bytes()
NAMES = ["test_batch.bin", *(f"data_batch_{number}.bin" for number in range(1, 6))]
BATCHES = {name: RECORDS[2 * i * 3073 : 2 * (i + 1) * 3073] for i, name in enumerate(NAMES)}


def write_folder(folder, files):
    folder.mkdir(parents=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder


def write_archive(path, files, mode="w:gz"):
    with tarfile.open(path, mode) as archive:
        for name, content in reversed(files.items()):
            member = tarfile.TarInfo(f"cifar-10-batches-bin/{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return path


def test_the_bundled_batch():
    images, labels = read_cifar(bundled("cifar10_test_1000.bin"))
    assert (images.shape, images.dtype, labels.dtype) == ((1000, 3, 32, 32), np.uint8, np.int32)
    assert [CIFAR_CLASSES[label] for label in labels[:4]] == ["cat", "ship", "ship", "airplane"]
    assert images[7, 2, 5, 9] == RECORDS[7 * 3073 + 1 + 2 * 1024 + 5 * 32 + 9]
    assert images.flags.c_contiguous and images.flags.writeable


@pytest.mark.parametrize("form", ["folder", "parent", "tar.gz", "tar"])
def test_folders_and_archives_give_both_splits_in_order(tmp_path, form):
    if "tar" in form:
        path = write_archive(tmp_path / f"cifar.{form}", BATCHES, "w" if form == "tar" else "w:gz")
    else:
        folder = write_folder(tmp_path / "cifar-10-batches-bin", BATCHES)
        path = folder if form == "folder" else tmp_path
    images, labels = read_cifar(bundled("cifar10_test_1000.bin"))
    for split, rows in ("test", slice(2)), ("train", slice(2, 12)):
        found_images, found_labels = read_cifar(path, split)
        assert np.array_equal(found_images, images[rows])
        assert np.array_equal(found_labels, labels[rows])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (RECORDS[:7000], "cut short.* 2 whole records"),
        (RECORDS[:3073] + bytes([10]) + bytes(3072), "label 10 in record 1"),
        (pickle.dumps({"data": bytes(9000)}, protocol=2), "pickled Python edition"),
    ],
    ids=["empty", "short", "label", "pickle"],
)
def test_a_bad_batch_is_refused_by_name(tmp_path, content, cause):
    (tmp_path / "batch").write_bytes(content)
    with pytest.raises(ValueError, match=cause):
        read_cifar(tmp_path / "batch")


@pytest.mark.parametrize("write", [write_folder, write_archive])
def test_the_python_edition_is_refused(tmp_path, write):
    with pytest.raises(ValueError, match="pickled Python edition"):
        read_cifar(write(tmp_path / "cifar", {"test_batch": pickle.dumps({})}))


@pytest.mark.parametrize("write", [write_folder, write_archive])
def test_a_missing_batch_is_named(tmp_path, write):
    files = {name: content for name, content in BATCHES.items() if "3" not in name}
    with pytest.raises(FileNotFoundError, match=r"lacks CIFAR-10's data_batch_3\.bin"):
        read_cifar(write(tmp_path / "cifar", files), "train")


def test_a_damaged_archive_never_gives_wrong_pixels(tmp_path):
    path = write_archive(tmp_path / "cifar.tar.gz", BATCHES)
    whole = path.read_bytes()
    for place in [*range(100, len(whole) - 100, 1999), len(whole) - 6]:
        flipped = whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]
        for content in whole[:place], flipped:
            path.write_bytes(content)
            with pytest.raises(ValueError, match="cut short, damaged"):
                read_cifar(path)


def test_a_size_over_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.bin").open("wb") as file:
        file.truncate((cifar.MAX_IMAGES + 1) * 3073)
    with pytest.raises(ValueError, match="limit of 500,000 images"):
        read_cifar(tmp_path / "huge.bin")


def test_an_archive_is_not_unpacked_past_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(cifar, "MAX_IMAGES", 10)
    with pytest.raises(ValueError, match="limit of 10 images"):
        read_cifar(write_archive(tmp_path / "zeros.tar.gz", {"test_batch.bin": bytes(3073 * 99)}))


@pytest.mark.parametrize("size", [10**12, 2**80, -512])
@pytest.mark.parametrize("kind", [tarfile.REGTYPE, tarfile.XHDTYPE, tarfile.GNUTYPE_LONGNAME])
def test_a_tar_header_with_an_absurd_size(tmp_path, kind, size):
    member = tarfile.TarInfo("test_batch.bin")
    member.type, member.size = kind, size
    (tmp_path / "claim.tar").write_bytes(member.tobuf(tarfile.GNU_FORMAT) + bytes(1024))
    with pytest.raises(ValueError, match="damaged"):
        read_cifar(tmp_path / "claim.tar")


def test_an_unknown_split(tmp_path):
    with pytest.raises(ValueError, match="split was 'validation'"):
        read_cifar(tmp_path, "validation")
