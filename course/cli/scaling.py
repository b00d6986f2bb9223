"""The options --mean and --std, typed as people copy them from a training script."""

import argparse
from typing import Any


class Numbers(argparse.Action):
    """Takes the numbers that follow the option. Any words after those go to `paths`."""

    def __call__(self, parser: Any, args: Any, words: Any, option: str | None = None) -> None:
        values: list[float] = []
        while words and (found := _numbers(words[0])) is not None:
            values, words = values + found, words[1:]
        if not values:
            raise argparse.ArgumentError(self, "needs numbers, such as 0.5 or 1/255")
        setattr(args, self.dest, values)
        args.paths = [*args.paths, *words]


def add_scaling(parser: argparse.ArgumentParser) -> None:
    for name, default, what in ("mean", 0, "subtract this"), ("std", 1, "then divide by this"):
        parser.add_argument(
            f"--{name}",
            nargs="+",
            action=Numbers,
            default=[default],
            metavar="X",
            help=f"{what}: one number, or three for red, green and blue (default: {default}; "
            "pixels start between 0 and 1)",
        )


def _numbers(word: str) -> list[float] | None:
    """A number, a fraction such as 1/255, or several joined by commas, perhaps in brackets."""
    parts = [part.partition("/") for part in word.strip("[]() ").replace(",", " ").split()]
    try:
        return [float(above) / (float(below) if slash else 1) for above, slash, below in parts]
    except (ValueError, ZeroDivisionError):
        return None
