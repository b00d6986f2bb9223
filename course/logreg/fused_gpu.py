"""The gradient in one coalesced pass on a GPU: a tile of X waits in registers for its residuals.

The logit sums along a row of X, and the gradient down a column. So a block's threads stand in
teams, one thread to a feature, and each keeps DEPTH values of its column. Only the row sums
have to cross between threads, through shared memory.
"""

import taichi as ti

from course.logreg.definition import sample_loss, sigmoid
from course.logreg.partials import BIAS_FROM_END, EXTRA_COLUMNS, LOSS_FROM_END, MOST_ROWS, rows_for
from course.runtime.annotations import Matrix, Template, Vector
from course.runtime.launch import launch
from course.runtime.tensor import Tensor, empty

BLOCK = 256
DEPTH = 16
TILE = BLOCK * DEPTH
SMALLEST_TEAM = DEPTH  # so that a tile has no more samples than the block has threads
MOST_FEATURES = 128  # in a wider tile, too few threads would add up its few, long rows


@ti.func
def _load_column(x: Template, first: ti.i32, step: ti.i32, feature: ti.i32):
    """Past an edge of X, repeat the edge. A weight or a residual of zero cancels it later."""
    last_sample, column = x.shape[0] - 1, ti.min(feature, x.shape[1] - 1)
    return ti.Vector([x[ti.min(first + k * step, last_sample), column] for k in range(DEPTH)])


@ti.func
def _row_sum(products: Template, row: ti.i32, team_size: ti.i32) -> ti.f32:
    """Each row starts at another feature, which keeps neighbours in different banks."""
    total = 0.0
    for quarter in range(team_size // 4):
        for k in ti.static(range(4)):
            total += products[row * team_size + ((row + 4 * quarter + k) & (team_size - 1))]
    return total


@ti.func
def _add_up_teams(sums: Template, thread: ti.i32, team_size: ti.i32):
    """`sums` is three arrays of BLOCK values. Leave each one's total at its start."""
    for level in ti.static(range(1, BLOCK.bit_length())):
        half = BLOCK >> level
        ti.simt.block.sync()
        if thread < half:
            if half >= team_size:  # the weights' gradient has a total for each feature
                sums[thread] = sums[thread] + sums[thread + half]
            for start in ti.static((BLOCK, 2 * BLOCK)):
                sums[start + thread] = sums[start + thread] + sums[start + thread + half]
    ti.simt.block.sync()


@ti.func
def one_pass(
    x: Matrix,
    y: Vector,
    weights: Vector,
    bias: Vector,
    partials: Matrix,
    team_size: Template,
    l2: Template,
):
    """A parallel loop, so call it from the top level of a kernel. Only the loss includes `l2`."""
    ti.loop_config(block_dim=BLOCK)
    for index in range(MOST_ROWS * BLOCK):  # a bound read from an argument would cost a launch
        if index >= partials.shape[0] * BLOCK:
            continue
        products = ti.simt.block.SharedArray((TILE,), ti.f32)
        residuals = ti.simt.block.SharedArray((BLOCK,), ti.f32)
        samples, features = x.shape
        blocks, columns = partials.shape
        block, thread = index // BLOCK, index % BLOCK
        teams, team, feature = BLOCK // team_size, thread // team_size, thread % team_size
        tile_rows = teams * DEPTH
        tiles = (samples + tile_rows - 1) // tile_rows

        weight, grad_weight, grad_bias, loss = 0.0, 0.0, 0.0, 0.0
        if feature < features:
            weight = weights[feature]
        ahead = _load_column(x, block * tile_rows + team, teams, feature)
        for turn in range((tiles - block + blocks - 1) // blocks):
            first = (turn * blocks + block) * tile_rows
            values = ahead
            label = y[ti.min(first + thread, samples - 1)]
            for k in ti.static(range(DEPTH)):
                products[k * BLOCK + thread] = values[k] * weight
            ti.simt.block.sync()
            if first + blocks * tile_rows < samples:  # the next tile arrives as we work on this
                ahead = _load_column(x, first + blocks * tile_rows + team, teams, feature)

            residual = 0.0
            if thread < tile_rows and first + thread < samples:
                logit = _row_sum(products, thread, team_size) + bias[0]
                residual = sigmoid(logit) - label
                grad_bias += residual
                loss += sample_loss(logit, label)
            residuals[thread] = residual
            ti.simt.block.sync()

            for k in ti.static(range(DEPTH)):
                grad_weight += values[k] * residuals[k * teams + team]

        penalty = ti.select(l2 > 0 and index < features, l2 / 2 * weight * weight, 0.0)
        products[thread] = grad_weight / samples
        products[BLOCK + thread] = grad_bias / samples
        products[2 * BLOCK + thread] = loss / samples + penalty
        _add_up_teams(products, thread, team_size)
        if thread < features:
            partials[block, thread] = products[thread]
        if thread == 0:
            partials[block, columns - BIAS_FROM_END] = products[BLOCK]
            partials[block, columns - LOSS_FROM_END] = products[2 * BLOCK]
        ti.simt.block.sync()  # these threads may go on to be another block


@ti.kernel
def _gradient(
    x: Matrix, y: Vector, weights: Vector, bias: Vector, partials: Matrix, team_size: ti.i32
):
    one_pass(x, y, weights, bias, partials, team_size, 0.0)


def prepare(x: Tensor) -> tuple[Tensor, int]:
    """Room for the partials, a row for each block, and the size of a team."""
    samples, features = x.shape
    team_size = max(SMALLEST_TEAM, 1 << (features - 1).bit_length())
    return empty((rows_for(samples, TILE // team_size), features + EXTRA_COLUMNS)), team_size


def gradient(x: Tensor, y: Tensor, weights: Tensor, bias: Tensor) -> Tensor:
    """Return the partials. x has at most MOST_FEATURES columns."""
    partials, team_size = prepare(x)
    launch(_gradient, x, y, weights, bias, partials, team_size)
    return partials
