"""The training loop. For each epoch: subsample, then rounds of making examples and stepping."""

from collections.abc import Iterator

import numpy as np

from course.data.notices import notice
from course.data.text import Corpus
from course.runtime.annotations import Array
from course.runtime.backend import current, sync
from course.runtime.dtypes import zeros
from course.runtime.launch import GRID, MOST_STEPS, stretches
from course.runtime.swapping import swapped
from course.runtime.tensor import MOST_BYTES, Tensor, tensor
from course.skipgram import step_cpu, step_gpu, swapped_step
from course.skipgram.examples import GROUP, Examples, Sampler
from course.skipgram.objective import Objective
from course.skipgram.settings import FASTEST, VERSIONS, Settings
from course.skipgram.subsampling import keep_chances, subsample
from course.skipgram.workers import count_workers

LAST_ALPHA = 1e-4
MOST_SHARING = 10  # a wider window is cut into parts, each with negatives of its own
PAIRS_PER_WINDOW = 6  # about, in a part
PART_EXAMPLES = 1 << 23  # a text that makes more goes to the device in parts
FEWEST_ROUNDS = 8  # in an epoch, since the rate falls only between rounds
# A round is short, so that no driver takes it for a hang and an interrupt is soon seen. Its work
# is counted in multiply-adds of the dot products, for each worker.
CPU_ROUND_WORK = 1 << 25
GPU_ROUND_WORK = 1 << 21
SWAPPED_PAIRS = 4096  # in a launch on the CPU, where few of them run at once


class Training:
    """The tables on the device, and the plan for training them."""

    def __init__(self, corpus: Corpus, settings: Settings) -> None:
        self.corpus, self.settings = corpus, settings
        self._random = np.random.default_rng(settings.seed)
        self._student = swapped("skipgram_step")
        if self._student and settings.hs:
            notice(
                "skipgram_step does only negative sampling: with hs=True the library's step runs"
            )
            self._student = None
        self._version = VERSIONS[settings.version or FASTEST]

        counts = corpus.counts[corpus.counts >= settings.min_count]
        self.objective = Objective(counts, settings.negative, settings.hs)
        size = settings.vector_size
        kernels = step_gpu if current().is_gpu else step_cpu
        width = size if self._student else kernels.padded_width(size)
        self._check_vocabulary(width)
        start = (2 * self._random.random((len(counts), size), np.float32) - 1) / size
        self._syn0 = tensor(np.pad(start, [(0, 0), (0, width - size)]))  # zeros there stay zero
        self._syn1 = zeros((self.objective.rows, width))

        chances = keep_chances(counts, settings.sample)
        self._chances = tensor(chances)
        self._plan(counts * chances, width)

    def _check_vocabulary(self, width: int) -> None:
        counts, words = self.corpus.counts, len(self.objective.counts)
        if words < 2:
            raise ValueError(
                f"min_count is {self.settings.min_count}, which leaves {words} of the corpus's "
                f"{len(counts):,} different words, and training needs two; the commonest, "
                f"{self.corpus.words[0]!r}, has a count of {counts[0]:,}"
            )
        if max(words, self.objective.rows) * width * 4 > MOST_BYTES:
            raise ValueError(
                f"{words:,} words of vector_size {self.settings.vector_size} need a table of more "
                f"than {MOST_BYTES >> 30} GiB; raise min_count"
            )

    def _plan(self, kept_counts: Array, width: int) -> None:
        """Choose the number of workers, and how many examples each takes in a round."""
        settings, backend = self.settings, current()
        shared = self._version.shared and not self._student
        sharing = min(2 * settings.window, MOST_SHARING) if shared else 1
        self.workers = 1
        if self._version.parallel:
            busiest = self.objective.most_visits(kept_counts / kept_counts.sum())
            push = settings.alpha * min(sharing, PAIRS_PER_WINDOW) * busiest
            self.workers = count_workers(int(kept_counts.sum()), push)

        questions = -(-self.objective.questions // GROUP) * GROUP
        work = sharing * questions * max(width, 128)  # narrow rows save little
        self._each = max(1, (GPU_ROUND_WORK if backend.is_gpu else CPU_ROUND_WORK) // work)
        if backend.software:
            steps = step_gpu.loop_steps(width, sharing, questions)
            self._each = min(self._each, MOST_STEPS // steps, GRID // self.workers)
        self._sampler = Sampler(self.objective, settings.window, sharing, self.workers * self._each)

    def rounds(self) -> Iterator[float]:
        """Train, and after each round yield the share of the work that is done."""
        tokens, epochs = self.corpus.tokens, self.settings.epochs
        count = -(-len(tokens) * self._sampler.per_word // PART_EXAMPLES)
        parts = np.array_split(tokens, count)
        for index in range(epochs * count):
            if index == 0 or count > 1:
                part = tensor(parts[index % count])
            text = subsample(part, self._chances, self._seed())
            span, window_seed = self._sampler.span(text, self.workers), self._seed()
            for start, stop in stretches(span, min(self._each, 1 + span // FEWEST_ROUNDS)):
                if span:
                    seeds = window_seed, self._seed()
                    examples = self._sampler.draw(text, self.workers, start, stop, seeds)
                    midway = (index + (start + stop) / 2 / span) / (epochs * count)
                    self._step(examples, self._alpha(midway))
                    sync()
                yield (index + (stop / span if span else 1)) / (epochs * count)

    def tables(self) -> tuple[Array, Array]:
        """The input rows and the output rows, as they are now."""
        return self._fetch(self._syn0), self._fetch(self._syn1)

    def _fetch(self, table: Tensor) -> Array:
        return np.ascontiguousarray(table.numpy()[:, : self.settings.vector_size])

    def _seed(self) -> int:
        return int(self._random.integers(2**31))

    def _alpha(self, done: float) -> float:
        first = self.settings.alpha
        return float(first + (min(first, LAST_ALPHA) - first) * done)

    def _step(self, examples: Examples, alpha: float) -> None:
        tables, version = (self._syn0, self._syn1), self._version
        if self._student:
            at_once = self.workers * PAIRS_PER_WINDOW if current().is_gpu else SWAPPED_PAIRS
            negative = self.settings.negative
            swapped_step.step(self._student, *tables, examples, alpha, negative, at_once)
        elif current().is_gpu:
            # A lone worker adds too: it would lose its own update if it drew one row twice.
            atomic = version.atomic or not version.parallel
            step_gpu.step(*tables, examples, alpha, self.workers, atomic)
        else:
            # A CPU's few workers seldom meet, and its atomic adds are slow.
            atomic = version.atomic and not version.shared
            step_cpu.step(*tables, examples, alpha, self.workers, atomic)
