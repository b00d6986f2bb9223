"""Photos in any size and colour mode, brought to CIFAR-10's 3×32×32."""

import io
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray

from course.data.cifar import IMAGE_SHAPE
from course.data.notices import notice
from course.paths import expanded

if TYPE_CHECKING:
    from PIL.Image import Image

Photo: TypeAlias = str | os.PathLike[str] | bytes | memoryview

FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM")
SUFFIXES = {
    ".jpg", ".jpeg", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".ppm", ".pgm",
}  # fmt: skip
SIDE = IMAGE_SHAPE[-1]
DRAFT_SIDE = 8 * SIDE  # a JPEG decodes far faster at a fraction of its size
WHITE_16_BIT = 65535


def find_photos(path: str | os.PathLike[str]) -> list[Path]:
    """Return the photos that `read_photos` reads for `path`: itself, or a folder's by name."""
    path = expanded(path)
    if not path.is_dir():
        return [path]
    files = sorted(file for file in path.iterdir() if file.is_file() and file.name[0] != ".")
    photos = [file for file in files if file.suffix.lower() in SUFFIXES]
    if not photos:
        raise FileNotFoundError(f"{path} holds no photos ({', '.join(FORMATS)})")
    if others := [file.name for file in files if file.suffix.lower() not in SUFFIXES]:
        notice(
            f"left out {len(others)} of the files in {path}, such as {others[0]}: "
            f"photos must be {', '.join(FORMATS)}"
        )
    return photos


def read_photos(photos: Photo | Iterable[Photo]) -> NDArray[np.uint8]:
    """Return uint8 images N×3×32×32 from a file, a folder, a file's bytes, or a list of these.

    Each is turned upright, laid on white if it is transparent, cropped to the square at its
    centre and scaled.
    """
    images = []
    for photo in [photos] if isinstance(photos, str | os.PathLike | bytes | memoryview) else photos:
        if isinstance(photo, bytes | memoryview):
            images.append(_decode(photo, "the photo"))
        else:
            images += [_decode(path.read_bytes(), str(path)) for path in find_photos(photo)]
    return np.array(images, np.uint8).reshape(-1, *IMAGE_SHAPE)


def _decode(content: bytes | memoryview, source: str) -> NDArray[np.uint8]:
    from PIL import Image, ImageOps, UnidentifiedImageError

    try:
        with Image.open(io.BytesIO(content), formats=FORMATS) as photo:
            photo.draft(None, (DRAFT_SIDE, DRAFT_SIDE))
            ImageOps.exif_transpose(photo, in_place=True)
            coloured = _to_8_bits(photo).convert("RGBA")
    except UnidentifiedImageError:
        raise ValueError(f"{source} is in none of the formats {', '.join(FORMATS)}") from None
    except (Image.DecompressionBombError, OSError, SyntaxError, ValueError) as error:
        raise ValueError(f"{source} cannot be read: {error}") from error
    opaque = Image.alpha_composite(Image.new("RGBA", coloured.size, "white"), coloured)
    square = ImageOps.fit(opaque.convert("RGB"), (SIDE, SIDE), Image.Resampling.LANCZOS)
    return np.asarray(square).transpose(2, 0, 1)


def _to_8_bits(photo: "Image") -> "Image":
    """Rescale deep grey. Pillow's own conversion clips it at 255, which leaves a white square."""
    from PIL import Image

    if not photo.mode.startswith(("I", "F")):
        return photo
    white = 1 if photo.mode == "F" else WHITE_16_BIT
    grey = np.asarray(photo, np.float32) / white
    if not (grey.min() >= 0 and grey.max() <= 1):
        raise ValueError(f"its pixels must lie between 0 and {white}")
    return Image.fromarray(np.rint(grey * 255).astype(np.uint8))
