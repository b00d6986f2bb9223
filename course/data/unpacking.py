"""Opening a file that may be compressed, with errors that name the file and the cure."""

import bz2
import functools
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

OPENERS: dict[str, Any] = {".gz": gzip.open, ".xz": lzma.open, ".bz2": bz2.open}
# A RuntimeError is zipfile's answer to a password, or to a method that it lacks.
DAMAGE = (EOFError, OSError, RuntimeError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)


@contextmanager
def unpacked(path: Path) -> Iterator[list[Callable[[], IO[bytes]]]]:
    """Yield a way to open each file in `path`: those of a zip archive, or else just the one."""
    suffix = path.suffix.lower()
    if {".tar", ".tgz"}.intersection(path.suffixes[-2:]):
        raise ValueError(f"{path} is a tar archive; unpack it, and name the file inside")
    with path.open("rb") as file:
        if suffix not in (".zip", *OPENERS):
            yield [lambda: file]
            return
        try:
            if suffix in OPENERS:
                yield [functools.partial(OPENERS[suffix], file)]
                return
            with zipfile.ZipFile(file) as archive:
                names = [name for name in archive.namelist() if not name.endswith("/")]
                shown = [name for name in names if not Path(name).name.startswith(".")]
                yield [functools.partial(archive.open, name) for name in shown]
        except DAMAGE as error:
            raise ValueError(f"{path} is cut short, or cannot be unpacked ({error})") from None


@contextmanager
def only_file(path: Path) -> Iterator[IO[bytes]]:
    """Yield `path`, decompressed. An archive must hold just one file."""
    with unpacked(path) as files:
        if len(files) != 1:
            raise ValueError(f"{path} holds {len(files)} files; unpack it, and name one of them")
        with files[0]() as file:
            yield file


@contextmanager
def decoding(path: Path, encoding: str) -> Iterator[None]:
    """Put an error of decoding in words that say what to do."""
    try:
        "".encode(encoding)
    except LookupError:
        raise ValueError(f"encoding is {encoding!r}, which Python does not know") from None
    try:
        yield
    except UnicodeError:
        raise ValueError(
            f"{path} is not {encoding} text. Save it as plain text in UTF-8, or name its "
            "encoding, as in encoding='cp1252' or encoding='utf-16'"
        ) from None
