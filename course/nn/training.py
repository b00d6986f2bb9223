"""Train a classifier of images. One step is recorded, and replayed with a changing rate."""

import dataclasses
import os
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Any

import numpy as np

from course.data.notices import notice
from course.losses import count_correct, cross_entropy
from course.nn.checkpoints import Checkpoint
from course.nn.history import History, showing
from course.nn.module import Module, evaluating
from course.nn.recipes import Recipe
from course.ops.batches import BRIGHTEST, CHOICES, IMAGE, Batches, end_step
from course.runtime.annotations import Array
from course.runtime.arguments import numeric
from course.runtime.dtypes import zeros
from course.runtime.interrupts import on_interrupt
from course.runtime.launch import launch
from course.runtime.recording import record
from course.runtime.sizes import ceil_div
from course.runtime.swapping import swaps
from course.runtime.tape import no_grad

LOOK_SECONDS = 0.5  # between readings of the losses, each of which waits for the device
SAVE_SECONDS = 20
MOST_TESTS = 10  # in a run
MOST_USUAL_VALUE = 10  # of an image that was scaled or standardised

Data = tuple[Array, Array]  # images and labels


def train(
    model: Module,
    data: tuple[Any, Any],
    test: tuple[Any, Any] | None = None,
    *,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
    **recipe: Any,
) -> History:
    """Minimise the cross-entropy of the model's logits, and leave the model in eval mode.

    data: N × C × H × W images, and their classes from 0. Bytes are divided by 255.
    test: other images and labels, on which the accuracy is measured up to ten times.
    checkpoint: a file that keeps the run. If it is there already, the run goes on from it.
    progress: whether to show curves in a notebook, or else a bar. By default, if someone can see.
    recipe: the settings of a `Recipe`, such as `epochs` and `lr`.

    Ctrl-C stops after the present step, and saves the checkpoint. `finished` is then False.
    """
    data, test = _checked(data, "data"), None if test is None else _checked(test, "test")
    run = Run(model, Recipe(**recipe), data, test)
    history, file = run.history, None
    if checkpoint is not None:
        file = Checkpoint(checkpoint, run.settings(), model, run.optimiser)
        if file.path.exists():
            file.restore(history)
    if not history.losses:
        run.save(file)  # a path that cannot be written fails now, and not after an hour

    with showing(history, progress) as show, _deferring_interrupts() as interrupted:
        saved = monotonic()
        while not (history.finished or interrupted()):
            run.advance(LOOK_SECONDS, interrupted)
            if monotonic() - saved > SAVE_SECONDS:
                run.save(file)
                saved = monotonic()
            show()
        run.save(file)
    if not history.finished:
        kept = f"; run the same again to go on from {file.path}" if file else ""
        notice(f"interrupted after step {len(history.losses):,} of {history.steps:,}{kept}")
    model.eval()
    return history


class Run:
    """The model, its optimiser and the data, on the device."""

    def __init__(self, model: Module, recipe: Recipe, data: Data, test: Data | None) -> None:
        if not isinstance(model, Module):
            raise TypeError(f"model is a {type(model).__name__}, but must be a course.nn.Module")
        images, labels = data
        if recipe.shift >= min(images.shape[2:]):
            raise ValueError(
                f"shift is {recipe.shift}, but must be less than an image's sides; the data, as "
                f"N × C × H × W, has shape {images.shape}"
            )
        if test and test[0].shape[1:] != images.shape[1:]:
            raise ValueError(f"test has images of {test[0].shape[1:]}, not of {images.shape[1:]}")
        if test and (images.dtype == np.uint8) != (test[0].dtype == np.uint8):
            if max(_brightest(images), _brightest(test[0])) > 1:
                raise ValueError(
                    f"data holds {images.dtype} and test {test[0].dtype}, but only uint8 is "
                    "divided by 255; give them the same dtype and scale"
                )
        self._weights = model.named_parameters()
        self.model, self.recipe, self._data, self._test = model, recipe, data, test
        steps = ceil_div(len(images), recipe.batch_size)
        self._size = ceil_div(len(images), steps)  # all equal, so that one recording serves
        self.history, self.optimiser = History(recipe.epochs, steps), recipe.optimiser_for(model)
        self._batches, self._losses = Batches(images, labels, steps, self._size), zeros((steps,))
        self._test_batches = test and Batches(*test, 1, self._size)
        self._planned_epoch = -1

        with record() as self._step:
            x, y = self._batches.next()
            self.optimiser.zero_grad()
            logits = model.train()(x)
            loss = cross_entropy(logits, y)
            loss.backward()
            self.optimiser.step()
            launch(end_step, loss.detach(), self._losses, self._batches.step)
        self.optimiser.zero_grad()  # these are the recording's, and garbage until it has run
        highest = max(int(part[1].max()) for part in (data, test) if part)
        if highest >= logits.shape[1]:
            raise ValueError(f"a label is {highest}, but the model has {logits.shape[1]} classes")

    def settings(self) -> dict[str, Any]:
        """What tells this run from another."""
        images, labels = self._data
        return {
            **dataclasses.asdict(self.recipe),
            "data": zlib.crc32(images.data, zlib.crc32(labels.data)),
        }

    def advance(self, seconds: float, interrupted: Callable[[], bool]) -> None:
        """Take steps for about that long, or to the end of the epoch, and note their losses."""
        history, steps = self.history, self.history.steps_per_epoch
        epoch, first = divmod(len(history.losses), steps)
        if epoch != self._planned_epoch:
            plan = self.recipe.plan(epoch, len(self._data[0]), steps * self._size)
            self._batches.follow(plan, first)
            self._planned_epoch = epoch
        deadline = monotonic() + seconds
        for step in range(first, steps):
            self.optimiser.lr = self.recipe.rate(epoch * steps + step, history.steps)
            self._step.run()
            if monotonic() > deadline or interrupted():
                break
        for loss in self._losses.numpy()[first : step + 1].tolist():
            if not np.isfinite(loss):
                raise self._not_finite(f"the loss is {loss} at", len(history.losses) + 1)
            history.losses.append(loss)
        is_due = (history.epochs - 1 - epoch) % ceil_div(history.epochs, MOST_TESTS) == 0
        if step == steps - 1 and is_due and self._test:
            history.accuracies[epoch + 1] = self._accuracy()

    def save(self, file: Checkpoint | None) -> None:
        """A step can spoil the weights although its loss was finite. They are never kept."""
        for name, weight in self._weights:
            if np.isfinite(weight.numpy()).all():
                continue
            if not self.history.losses:
                raise ValueError(
                    f"{name} is not finite before the first step, as a run that failed leaves "
                    "it; make the model again"
                )
            raise self._not_finite(f"{name} is not finite after", len(self.history.losses))
        if file:
            file.save(self.history)

    def _accuracy(self) -> float:
        assert self._test and self._test_batches
        count, counts = len(self._test[0]), []
        with evaluating(self.model), no_grad():
            for start in range(0, count, self._size):
                plan = np.zeros((self._size, len(CHOICES)), np.int32)
                plan[:, IMAGE] = np.minimum(start + np.arange(self._size), count - 1)
                self._test_batches.follow(plan)
                logits = self.model(self._test_batches.next()[0])[: count - start]
                counts.append(count_correct(logits, self._test[1][start : start + self._size]))
        return sum(map(int, counts)) / count

    def _not_finite(self, fault: str, step: int) -> ValueError:
        if self.history.losses:
            rate = self.recipe.rate(len(self.history.losses) - 1, self.history.steps)
            cause = f"The learning rate, then {rate:.3g}, is probably too high: lower lr"
        else:
            cause = "No step had been taken, so look in the model for a log or a division of 0"
        if (brightest := _brightest(self._data[0])) > MOST_USUAL_VALUE:
            cause += f". The images reach {brightest:g}, too: only uint8 is divided by 255"
        if swaps():
            cause += f". Test your {' and '.join(swaps())} with course.check, too"
        return ValueError(f"{fault} step {step:,} of {self.history.steps:,}. {cause}")


def _checked(data: tuple[Any, Any], name: str) -> Data:
    if not isinstance(data, tuple | list) or len(data) != 2:
        raise TypeError(f"{name} is a {type(data).__name__}, but must be a pair: (images, labels)")
    images = np.ascontiguousarray(numeric(data[0], f"{name}[0]", 4))
    labels = np.ascontiguousarray(numeric(data[1], f"{name}[1]", 1))
    if not images.size or len(images) != len(labels):
        raise ValueError(f"{name} has images of shape {images.shape}, and {len(labels):,} labels")
    if labels.dtype.kind not in "iu" or labels.min() < 0:
        raise ValueError(f"{name}'s labels must be integers from 0")
    if images.dtype.kind == "f" and not np.isfinite(images).all():
        raise ValueError(f"image {np.argwhere(~np.isfinite(images))[0, 0]} of {name} is not finite")
    return images, labels.astype(np.int64)


def _brightest(images: Array) -> float:
    """The highest value that the model sees."""
    return float(images.max()) / (BRIGHTEST if images.dtype == np.uint8 else 1)


@contextmanager
def _deferring_interrupts() -> Iterator[Callable[[], bool]]:
    """Ctrl-C in the middle of a step would leave some weights updated, and others not.

    So it is only noted, and the function that is yielded tells of it. A second one stops at once.
    """
    pressed = threading.Event()

    def note() -> None:
        if pressed.is_set():
            raise KeyboardInterrupt
        pressed.set()

    with on_interrupt(note):
        yield pressed.is_set
