"""The data and trained models that come with the package."""

from pathlib import Path

BUNDLE = Path(__file__).parent / "bundle"


def bundled(name: str) -> Path:
    """Return the path of a shipped file. `bundled("CREDITS.md")` says where each came from."""
    names = sorted(path.name for path in BUNDLE.iterdir() if path.is_file())
    if name not in names:
        raise ValueError(f"name was {name!r}; it must be one of {', '.join(names)}")
    return BUNDLE / name
