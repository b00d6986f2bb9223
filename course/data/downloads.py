"""The two full-size data sets, fetched only when asked for and kept in a cache folder."""

import os
from dataclasses import dataclass
from pathlib import Path

from course.paths import expanded

CACHE_VARIABLE = "COURSE_DATA"
TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Source:
    url: str
    sha256: str


SOURCES = {
    "cifar10": Source(
        "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz",
        "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd",
    ),
    "text8": Source(
        "https://mattmahoney.net/dc/text8.zip",
        "a6640522afe85d1963ad56c05b0ede0a0c000dddc9671758a6cc09b7a38e5232",
    ),
}


def download(
    name: str, folder: str | os.PathLike[str] | None = None, *, progress: bool = True
) -> Path:
    """Return the path of the "cifar10" or "text8" archive, fetching it unless it is there.

    The readers take the archives as they are. `folder` defaults to $COURSE_DATA, and failing
    that to the user's cache folder.
    """
    import pooch
    from requests import RequestException

    if name not in SOURCES:
        raise ValueError(f"name was {name!r}; it must be one of {', '.join(SOURCES)}")
    source = SOURCES[name]
    folder = folder or os.environ.get(CACHE_VARIABLE) or pooch.os_cache("kernel-course")
    path = expanded(folder) / source.url.rpartition("/")[2]

    def fetch(url: str, draft: str, cache: object) -> None:
        pooch.HTTPDownloader(progressbar=progress, timeout=TIMEOUT_SECONDS)(url, draft, cache)
        Path(draft).chmod(path.parent.stat().st_mode & 0o644)  # a class may share the folder

    try:
        pooch.retrieve(
            source.url,
            known_hash=f"sha256:{source.sha256}",
            fname=path.name,
            path=path.parent,
            downloader=fetch,
        )
    except RequestException as error:
        raise OSError(
            f"could not download {source.url}: {_cause(error)}. Try again, or fetch it on "
            f"another machine and save it as {path}"
        ) from error
    except ValueError as error:
        raise OSError(
            f"{source.url} arrived cut short or corrupt (its SHA-256 checksum is wrong), "
            "and was discarded. Try again"
        ) from error
    return path


def _cause(error: Exception) -> str:
    from requests import exceptions

    if isinstance(error, exceptions.HTTPError) and error.response is not None:
        return f"the server answered {error.response.status_code} {error.response.reason}"
    if isinstance(error, exceptions.ChunkedEncodingError):
        return "the reply was cut short"
    if isinstance(error, exceptions.SSLError):
        return "the secure connection failed"
    return "this machine is offline, or the server does not answer"
