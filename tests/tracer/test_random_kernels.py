"""Seeded random kernels leave the same arrays in the tracer as in Taichi, bit for bit.

Their floats are small multiples of a quarter, so no result depends on the order of rounding.
"""

import random

import numpy as np
import pytest

import course
from tests.tracer.kernels import kernel_from, zeros

THREADS, OUTPUTS = 37, 8
INTEGER_TYPES = ("i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64")


class Author:
    """Writes a kernel in which each thread owns a row of `out`, and adds into `bins`."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.names = 0

    def integer(self, known, depth=3):
        if depth == 0:
            return self.pick([*known, "i", f"x[(i + {self.random.randrange(9)}) % {THREADS}]"])

        def part():
            return self.integer(known, self.random.randrange(depth))

        forms = [
            lambda: f"({part()} {self.pick('+-*&|^')} {part()})",
            lambda: f"({part()} {self.pick('+-*')} {self.random.randint(-99, 99)})",
            lambda: f"({part()} {self.pick(['//', '%'])} (({part()} & 7) + 1))",
            lambda: f"({part()} {self.pick(['<<', '>>'])} {self.random.randrange(8)})",
            lambda: f"({self.pick('-~')}{part()})",
            lambda: f"ti.cast({part()}, ti.{self.pick(INTEGER_TYPES)})",
            lambda: f"{self.pick(['max', 'min'])}({part()}, int({part()}))",
            lambda: f"({part()} if {self.test(known, depth - 1)} else {part()})",
            lambda: f"ti.select({self.test(known, depth - 1)}, {part()}, {part()})",
            lambda: f"int({self.pick(['', 'ti.floor', 'ti.ceil'])}(y[i] * ({part()} & 15)))",
            lambda: f"ti.Vector([{part()}, {part()}])[i % 2]",
        ]
        return self.pick(forms)()

    def test(self, known, depth=1):
        left, right = self.integer(known, depth), self.integer(known, 0)
        simple = f"({left} {self.pick(['<', '<=', '>', '==', '!='])} {right})"
        return self.pick(
            [simple, f"(not {simple})", f"({simple} {self.pick(['and', 'or'])} y[i] > 0)"]
        )

    def block(self, variables, indices, depth, length):
        variables, lines = list(variables), []
        for _ in range(length):
            known = variables + indices
            self.names += 1
            name, value = f"v{self.names}", self.integer(known)
            form = self.random.randrange(7 if depth else 4)
            if form == 0 or not variables:
                lines.append(f"{name} = {value}")
                variables.append(name)
            elif form == 1:
                lines.append(f"{self.pick(variables)} {self.pick(['', *'+-*^'])}= {value}")
            elif form == 2:
                lines.append(f"out[i, {self.random.randrange(OUTPUTS)}] ^= {value}")
            elif form == 3:
                lines.append(f"bins[int({value}) & 3] += int({self.pick(known)})")
            elif form == 4:
                lines += [f"if {self.test(known)}:", *self.inner(variables, indices, depth)]
                lines += ["else:", *self.inner(variables, indices, depth)]
            elif form == 5:
                lines += [f"for {name} in range(int({value}) & 3):"]
                lines += [f"    if {self.test(known)}: {self.pick(['break', 'continue'])}"]
                lines += self.inner(variables, [*indices, name], depth)
            else:
                lines += [f"{name} = 0", f"while {name} < i % 3:", f"    {name} += 1"]
                lines += self.inner(variables, [*indices, name], depth)
        return lines + [f"out[i, {n % OUTPUTS}] ^= {name}" for n, name in enumerate(variables)]

    def inner(self, variables, indices, depth):
        return [f"    {line}" for line in self.block(variables, indices, depth - 1, length=2)]

    def body(self):
        return "\n    ".join(["for i in x:", *self.block([], [], depth=2, length=8)])


@pytest.mark.parametrize(
    "seed", [*range(16), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(16, 100))]
)
def test_a_random_kernel(cpu, seed):
    body = Author(seed).body()
    kernel = kernel_from(body, "x: Array, y: Array, out: Array, bins: Array")
    generator = np.random.default_rng(seed)
    x = generator.integers(-300, 300, THREADS, np.int32)
    y = generator.integers(-40, 40, THREADS).astype(np.float32) / 4
    out, bins = zeros(THREADS, OUTPUTS, dtype=np.int64), zeros(4, dtype=np.int32)

    traced = course.trace(kernel, x, y, out, bins)
    kernel(x, y, out, bins)

    assert {finding.kind for finding in traced.findings} <= {"truncation"}, f"{traced}\n{body}"
    assert out.any()
    np.testing.assert_array_equal(traced.arrays["out"], out, err_msg=body)
    np.testing.assert_array_equal(traced.arrays["bins"], bins, err_msg=body)
