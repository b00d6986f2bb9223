"""CIFAR-10's binary format: each record is a label byte, then a red, a green and a blue plane."""

import gzip
import io
import math
import os
import tarfile
import zlib
from collections.abc import Collection
from pathlib import Path, PurePosixPath

import numpy as np
from numpy.typing import NDArray

from course.paths import expanded

CIFAR_CLASSES = (
    "airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck",
)  # fmt: skip
IMAGE_SHAPE = (3, 32, 32)
RECORD_BYTES = 1 + math.prod(IMAGE_SHAPE)
MAX_IMAGES = 500_000
CHUNK_BYTES = 1 << 20

SPLITS = {
    "test": ("test_batch.bin",),
    "train": tuple(f"data_batch_{number}.bin" for number in range(1, 6)),
}
UNPACKED_FOLDER = "cifar-10-batches-bin"
PICKLED_NAMES = {"cifar-10-batches-py", "test_batch", "data_batch_1"}

# No batch starts with either of these, as its first byte is a label from 0 to 9.
GZIP_MAGIC = b"\x1f\x8b"
PICKLE_MAGICS = tuple(bytes([0x80, protocol]) for protocol in range(2, 6))


def read_cifar(
    path: str | os.PathLike[str], split: str = "test"
) -> tuple[NDArray[np.uint8], NDArray[np.int32]]:
    """Return the images, as uint8 N×3×32×32, and their labels, which index `CIFAR_CLASSES`.

    `path` is one batch file, the folder of batches or the official archive. `split` chooses the
    "test" or the "train" batches of a folder or an archive.
    """
    if split not in SPLITS:
        raise ValueError(f"split was {split!r}; it must be 'test' or 'train'")
    path = expanded(path)
    if path.is_dir():
        batches = _read_folder(path, SPLITS[split])
    elif _is_gzip(path) or path.suffix.lower() == ".tar":  # some browsers gunzip as they save
        batches = _read_archive(path, SPLITS[split])
    else:
        batches = [_read_batch(path)]
    pixels = np.concatenate([records[:, 1:] for records in batches])
    labels = np.concatenate([records[:, 0] for records in batches])
    return pixels.reshape(-1, *IMAGE_SHAPE), labels.astype(np.int32)


def _parse_records(content: bytes, source: str) -> NDArray[np.uint8]:
    if not content:
        raise ValueError(f"{source} is empty")
    if content.startswith(PICKLE_MAGICS):
        raise _pickled(source)
    count, left_over = divmod(len(content), RECORD_BYTES)
    if left_over:
        raise ValueError(
            f"{source} is cut short, or is not a CIFAR-10 batch: it has {count:,} whole records "
            f"of {RECORD_BYTES:,} bytes, and {left_over:,} bytes of another"
        )
    records = np.frombuffer(content, np.uint8).reshape(count, RECORD_BYTES)
    unknown = np.flatnonzero(records[:, 0] >= len(CIFAR_CLASSES))
    if unknown.size:
        raise ValueError(
            f"{source} has the label {records[unknown[0], 0]} in record {unknown[0]}; "
            "CIFAR-10's labels are 0 to 9"
        )
    return records


def _read_batch(path: Path) -> NDArray[np.uint8]:
    _check_size(path.stat().st_size, path)
    return _parse_records(path.read_bytes(), str(path))


def _read_folder(folder: Path, wanted: tuple[str, ...]) -> list[NDArray[np.uint8]]:
    if (folder / UNPACKED_FOLDER).is_dir():
        folder /= UNPACKED_FOLDER
    _check_names({path.name for path in folder.iterdir()}, wanted, folder)
    _check_size(sum((folder / name).stat().st_size for name in wanted), folder)
    return [_read_batch(folder / name) for name in wanted]


def _is_gzip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(GZIP_MAGIC)) == GZIP_MAGIC


def _read_archive(path: Path, wanted: tuple[str, ...]) -> list[NDArray[np.uint8]]:
    _check_size(path.stat().st_size, path)
    try:
        files = _untar(_decompress(path))
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise ValueError(f"{path} is cut short, damaged or not a tar archive") from error
    _check_names(files, wanted, path)
    return [_parse_records(files[name], f"{name} in {path}") for name in wanted]


def _decompress(path: Path) -> io.BytesIO:
    """Unpack to the end, where gzip tests its checksum. In memory, no header can over-allocate."""
    tar = io.BytesIO()
    with gzip.open(path) if _is_gzip(path) else path.open("rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            tar.write(chunk)
            _check_size(tar.tell(), path)
    tar.seek(0)
    return tar


def _untar(tar: io.BytesIO) -> dict[str, bytes]:
    files = {}
    try:
        with tarfile.open(fileobj=tar, mode="r:") as archive:
            for member in archive:
                if member.size < 0 or member.issparse():  # an endless loop, or endless zeros
                    raise tarfile.ReadError(f"{member.name} has an impossible size")
                if member.isfile() and (file := archive.extractfile(member)):
                    files[PurePosixPath(member.name).name] = file.read()
    except (OverflowError, ValueError) as error:  # tarfile trusts the numbers in a header
        raise tarfile.ReadError(error) from error
    return files


def _check_names(present: Collection[str], wanted: tuple[str, ...], source: Path) -> None:
    absent = [name for name in wanted if name not in present]
    if absent and PICKLED_NAMES.intersection(present):
        raise _pickled(str(source))
    if absent:
        raise FileNotFoundError(f"{source} lacks CIFAR-10's {', '.join(absent)}")


def _check_size(size: int, source: Path) -> None:
    if size > MAX_IMAGES * RECORD_BYTES:
        raise ValueError(f"{source} is larger than the limit of {MAX_IMAGES:,} images")


def _pickled(source: str) -> ValueError:
    return ValueError(
        f"{source} is the pickled Python edition of CIFAR-10, and opening a pickle can run any "
        "code. Use the binary edition: course.data.download('cifar10') fetches it"
    )
