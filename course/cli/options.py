"""Options that several commands share."""

import argparse


def add_backend(parser: argparse.ArgumentParser) -> None:
    """Add `--backend`, whose value goes to `course.init`."""
    parser.add_argument(
        "--backend",
        choices=["auto", "cuda", "vulkan", "cpu"],
        help="where the kernels run (default: $COURSE_BACKEND, else auto)",
    )
