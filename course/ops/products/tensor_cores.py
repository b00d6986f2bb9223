"""Matmul on tensor cores: out = a · bᵀ, where both hold rows of words that run along k.

A block of four warps computes TILE × TILE outputs, and each warp a quarter, as 4 × 8 fragments.
The tensor cores are so fast that the work is to feed them. Tiles travel to shared memory two
steps ahead, and fragments travel from there to registers half a step ahead.
"""

from typing import Any

import numpy as np
import taichi as ti

from course import warp
from course.ops.parts.epilogue import Epilogue, finish_several
from course.ops.parts.precision import PER_WORD, as_word
from course.ops.products.matmul import LONGEST_SUM, NO_EPILOGUE, linear, matmul, stored
from course.runtime.annotations import AnyMatrix, IntMatrix, IntVector, Matrix, Template, Vector
from course.runtime.binding import many_variables
from course.runtime.launch import chunks_of, launch, safe_launches
from course.runtime.sizes import ceil_div, split
from course.runtime.swapping import swaps
from course.runtime.tensor import Tensor, empty

WARP, THREADS, TILE = 32, 128, 128
QUARTER = TILE // 2  # the side of a warp's outputs
DOWN, ACROSS = QUARTER // 16, QUARTER // 8  # its fragments of c, which are 16 × 8
CHUNK = 4  # words: what one copy moves, and one row of `load_fragment`
CHUNKS = 4  # in a row of a tile, which makes two mma along k
DEPTH = CHUNKS * CHUNK
APART = THREADS // CHUNKS  # the rows that one thread copies are this far apart
STAGES, STAGE = 3, 2 * TILE * DEPTH  # a stage is a tile of a and then one of b; three make 48 KB
PITCH = TILE + 8  # of the finished rows in shared memory, so that a warp's writes use every bank
TOGETHER = 8  # finished values that a thread stores at a time
SIDE, TURNS = 32, 4  # the tile of the conversion pass, and the words of it that a thread makes


@ti.func
def swizzled(row: ti.i32, chunk: ti.i32) -> ti.i32:
    """Where a chunk lies in a stage. Mixed like this, the same chunk of 8 rows uses every bank."""
    return row * DEPTH + (chunk ^ ((row >> 1) & (CHUNKS - 1))) * CHUNK


@ti.func
def row_starts(first: ti.i32, rows: ti.i32, width: ti.i32):
    """Of the rows that a thread copies. Past the last it repeats that one, for unused sums."""
    return [ti.min(first + ahead, rows - 1) * width for ahead in ti.static(range(0, TILE, APART))]


@ti.func
def fetch_tile(tiles: Template, at: ti.i32, x: Template, starts: Template, k: ti.i32, stop: ti.i32):
    """A thread's part: the chunk at k of each of its rows. Past `stop`, zeros."""
    inside = ti.min(k, stop - CHUNK)
    for i in ti.static(range(len(starts))):
        warp.copy_async(tiles[at + i * APART * DEPTH], x[starts[i] + inside], k < stop)


@ti.func
def load_fragments(tiles: Template, at: ti.i32, half: Template, y: ti.i32, x: ti.i32, lane: ti.i32):
    """For 8 words along k: the warp's fragments of a, and those of b, two in each vector."""
    in_a = at + swizzled(y + (lane & 15), 2 * half + (lane >> 4))
    in_b = at + swizzled(TILE + x + (lane >> 4) * 8 + (lane & 7), 2 * half + ((lane >> 3) & 1))
    rows = ti.static(range(0, QUARTER, 16))
    from_a = [warp.load_fragment(tiles[in_a + row * DEPTH]) for row in rows]
    return from_a + [warp.load_fragment(tiles[in_b + row * DEPTH]) for row in rows]


@ti.func
def multiply_fragments(sums: Template, fragments: Template, precision: Template):
    for m, n in ti.static(ti.ndrange(DOWN, ACROSS)):
        b = [fragments[DOWN + n // 2][n % 2 * 2 + i] for i in range(2)]
        sums[m][n] = warp.mma(fragments[m], b, sums[m][n], precision)


@ti.func
def lay_out(tiles: Template, fragments: Template, row: ti.i32, x: ti.i32, lane: ti.i32):
    """Write 16 of a warp's finished rows to shared memory, as float32 in their usual order."""
    g, t = split(lane, 4)
    place = (row + g) * PITCH + x + 2 * t
    for n, i in ti.static(ti.ndrange(ACROSS, 4)):
        value = ti.bit_cast(ti.cast(fragments[n][i], ti.f32), ti.i32)
        tiles[place + (i // 2 * 8 * PITCH + n * 8 + i % 2)] = value


@many_variables
@ti.kernel
def _pipelined(
    a: IntVector,
    b: IntVector,
    width: ti.i32,
    out: Matrix,
    first: ti.i32,
    last: ti.i32,
    start: ti.i32,
    stop: ti.i32,
    bias: Vector,
    residual: Vector,
    relu: ti.i32,
    precision: Template,
):
    ti.loop_config(block_dim=THREADS)
    for thread in range(first, last):
        block, thread_in_block = split(thread, THREADS)
        across = ti.raw_div(out.shape[1] + TILE - 1, TILE)
        top, left = ti.raw_div(block, across) * TILE, ti.raw_mod(block, across) * TILE
        warp_in_block, lane = split(thread_in_block, WARP)
        right, lower = split(warp_in_block, 2)
        y, x = lower * QUARTER, right * QUARTER
        tiles = ti.simt.block.SharedArray((STAGES * STAGE,), ti.i32)
        zero = ti.Vector.zero(ti.i32 if ti.static(precision == "int8") else ti.f32, 4)
        sums = [[zero for _ in range(ACROSS)] for _ in range(DOWN)]

        tile_row, chunk = split(thread_in_block, CHUNKS)
        of_a = row_starts(top + tile_row, out.shape[0], width)
        of_b = row_starts(left + tile_row, out.shape[1], width)
        own, k = swizzled(tile_row, chunk), start + chunk * CHUNK
        for stage in range(STAGES - 1):
            fetch_tile(tiles, stage * STAGE + own, a, of_a, k, stop)
            fetch_tile(tiles, stage * STAGE + own + TILE * DEPTH, b, of_b, k, stop)
            warp.commit_copies()
            k += DEPTH
        warp.wait_for_copies(STAGES - 2)
        ti.simt.block.sync()
        at, free = 0, (STAGES - 1) * STAGE
        early = load_fragments(tiles, at, 0, y, x, lane)
        for _ in range(ceil_div(stop - start, DEPTH)):
            late = load_fragments(tiles, at, 1, y, x, lane)
            multiply_fragments(sums, early, precision)
            # Here the copies' addresses are worked out while the tensor cores are still busy.
            fetch_tile(tiles, free + own, a, of_a, k, stop)
            fetch_tile(tiles, free + own + TILE * DEPTH, b, of_b, k, stop)
            warp.commit_copies()
            k += DEPTH
            warp.wait_for_copies(STAGES - 2)
            ti.simt.block.sync()  # the next stage has arrived, and every warp has read this one
            free = at
            at = ti.select(at == (STAGES - 1) * STAGE, 0, at + STAGE)
            following = load_fragments(tiles, at, 0, y, x, lane)
            multiply_fragments(sums, late, precision)
            for i in ti.static(range(len(early))):
                early[i] = following[i]
        warp.wait_for_copies(0)
        ti.simt.block.sync()

        # A lane's sums lie scattered. Through shared memory, a thread gets a column instead.
        column = left + thread_in_block
        for m in range(DOWN):
            for which in ti.static(range(DOWN)):
                if m == which:
                    lay_out(tiles, sums[which], lower * 16, x, lane)
            ti.simt.block.sync()
            for turn in range(2 * 16 // TOGETHER):
                half, row = split(turn * TOGETHER, 16)
                row += top + half * QUARTER + m * 16
                if row < out.shape[0] and column < out.shape[1]:
                    each = ti.static(range(TOGETHER))
                    place = turn * TOGETHER * PITCH + thread_in_block
                    done = ti.Vector([ti.bit_cast(tiles[place + i * PITCH], ti.f32) for i in each])
                    lines = [ti.min(row + i, out.shape[0] - 1) for i in each]
                    indices = [line * out.shape[1] + column for line in lines]
                    finish_several(done, [column] * TOGETHER, indices, bias, residual, relu)
                    for i in ti.static(each):
                        if row + i < out.shape[0]:
                            out[row + i, column] = done[i]
            ti.simt.block.sync()


def multiply(a: Tensor, b: Tensor, out: Tensor, epilogue: Epilogue, precision: str) -> None:
    """out = a · bᵀ. Their rows are whole chunks, of words or of the precision's own dtype."""
    width = a.nbytes // len(a) // 4
    operands = *(x.view((len(x) * width,), np.int32) for x in (a, b)), width
    threads = ceil_div(len(a), TILE) * ceil_div(len(b), TILE) * THREADS
    for start, stop in chunks_of(width, LONGEST_SUM // PER_WORD[precision]):
        ending = epilogue.for_chunk(out, start == 0, stop == width).arguments(out)
        for first, last in safe_launches(threads, stop - start):
            launch(_pipelined, *operands, out, first, last, start, stop, *ending, precision)


@ti.func
def word_at(x: Template, k_last: Template, row: ti.i32, word: ti.i32, precision: Template):
    """With no branch around them, a thread's reads are all on their way at once."""
    rows, inner = x.shape[0 if ti.static(k_last) else 1], x.shape[1 if ti.static(k_last) else 0]
    line, values = ti.min(row, rows - 1), ti.Vector.zero(ti.f32, PER_WORD[precision])
    for i in ti.static(range(values.n)):
        k = ti.min(word * values.n + i, inner - 1)
        value = x[line, k] if ti.static(k_last) else x[k, line]
        values[i] = ti.select(word * values.n + i < inner, ti.cast(value, ti.f32), 0.0)
    return as_word(values, precision)


@ti.kernel
def _to_words(x: AnyMatrix, out: IntMatrix, threads: ti.i32, k_last: Template, precision: Template):
    """Round, pad and perhaps transpose. Through a tile, both reads and writes are coalesced."""
    ti.loop_config(block_dim=SIDE * SIDE // TURNS)
    for thread in range(threads):
        block, thread_in_block = split(thread, SIDE * SIDE // TURNS)
        across = ti.raw_div(out.shape[1] + SIDE - 1, SIDE)
        top, left = ti.raw_div(block, across) * SIDE, ti.raw_mod(block, across) * SIDE
        y, lane = split(thread_in_block, SIDE)
        tile = ti.simt.block.SharedArray((SIDE, SIDE + 1), ti.i32)
        turns = ti.static(range(0, SIDE, SIDE // TURNS))
        places = [(y + i, lane) if ti.static(k_last) else (lane, y + i) for i in turns]
        words = [word_at(x, k_last, top + row, left + word, precision) for row, word in places]
        for turn in ti.static(range(TURNS)):
            tile[places[turn]] = words[turn]
        ti.simt.block.sync()
        for i in ti.static(turns):
            if top + y + i < out.shape[0] and left + lane < out.shape[1]:
                out[top + y + i, left + lane] = tile[y + i, lane]
        ti.simt.block.sync()


def as_words(x: Tensor, precision: str) -> Tensor:
    """The rows of x, which may be a transposed view, as `multiply` takes them."""
    chunks, rest = divmod(x.shape[1], CHUNK * PER_WORD[precision])
    if x.dtype == np.float16 and not (rest or x.transposed):
        return x
    out = empty((len(x), (chunks + (rest > 0)) * CHUNK), np.int32)
    threads = ceil_div(len(out), SIDE) * ceil_div(out.shape[1], SIDE) * SIDE * SIDE // TURNS
    launch(_to_words, stored(x), out, threads, not x.transposed, precision)
    return out


def suits(*arguments: Any) -> bool:
    """Whether a call, whose last argument is the precision, goes to the tensor cores."""
    return arguments[-1] != "f32" and "matmul" not in swaps() and warp.has_tensor_cores()


@matmul.shortcut(when=suits)
def _(a, b, out, precision):
    multiply(as_words(a, precision), as_words(b.T, precision), out, NO_EPILOGUE, precision)


@linear.shortcut(when=suits)
def _(x, weight, bias, out, relu, precision):
    epilogue = Epilogue(bias, relu=bool(relu))
    multiply(as_words(x, precision), as_words(weight.T, precision), out, epilogue, precision)
