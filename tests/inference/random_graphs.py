"""Seeded random networks: each step applies a random layer to one of the latest feature maps."""

import numpy as np

from tests.inference.graphs import Graph, oracle

SHAPE = (1, 4, 9, 10)


def pick(g, *choices):
    return choices[g.rng.integers(len(choices))]


def numbers(g, low, high, count):
    return g.rng.integers(low, high + 1, count).tolist()


def conv(g, x, shape, _):
    groups = pick(g, *(n for n in (1, 1, 2, shape[1]) if shape[1] % n == 0))
    filters, size = groups * pick(g, 1, 4, 5), numbers(g, 1, 3, 2)
    window = pick(
        g,
        {"pads": numbers(g, 2, 3, 4), "dilations": numbers(g, 1, 2, 2)},
        {"auto_pad": pick(g, "SAME_UPPER", "SAME_LOWER")},
    )
    operands = [g.random(filters, shape[1] // groups, *size), g.random(filters)][: pick(g, 1, 2)]
    y = g.Conv(x, *operands, group=groups, strides=numbers(g, 1, 2, 2), **window)
    return pick(g, lambda: y, lambda: g.Relu(y), lambda: g.batch_norm(y, filters))()


def residual(g, x, shape, _):
    y = g.batch_norm(g.Conv(x, g.random(shape[1], shape[1], 3, 3), pads=[1] * 4), shape[1])
    return g.Relu(g.Add(*pick(g, (x, y), (y, x), (y, y))))


def deconv(g, x, shape, _):
    options = {"strides": numbers(g, 1, 2, 2), "pads": numbers(g, 0, 1, 4)}
    return g.ConvTranspose(x, g.random(shape[1], 3, 3, 4), g.random(3), **options)


def pool(g, x, shape, _):
    window = {"kernel_shape": numbers(g, 2, 3, 2), "strides": numbers(g, 1, 3, 2), "pads": [1] * 4}
    if g.opset >= 10:
        window["ceil_mode"] = pick(g, 0, 1)
    if pick(g, True, False):
        return g.MaxPool(x, **window)
    return g.AveragePool(x, count_include_pad=pick(g, 0, 1), **window)


def activation(g, x, shape, _):
    return getattr(g, pick(g, "Relu", "Sigmoid", "Tanh", "Elu", "LeakyRelu", "Abs", "Identity"))(x)


def constant_arithmetic(g, x, shape, _):
    dims = [pick(g, 1, size) for size in shape][pick(g, 0, 1, 2, 4) :]
    operands = pick(g, lambda c: (x, c), lambda c: (c, x))(g.random(*dims))
    return getattr(g, pick(g, "Add", "Sub", "Mul"))(*operands)


def join(g, x, shape, earlier):
    other = pick(g, *(name for name, dims in earlier.items() if dims == shape))
    return pick(g, lambda: g.Concat(x, other, axis=pick(g, 1, 2, 3)), lambda: g.Add(x, other))()


def gate(g, x, shape, _):
    if g.opset >= 18:
        summary = g.ReduceMean(x, pick(g, [2, 3], [0, -1], [1]))
    else:
        summary = g.ReduceMax(x, axes=pick(g, [2, 3], [0, 3], [1]))
    return g.Mul(x, g.Sigmoid(summary))


def rearrange(g, x, shape, _):
    return pick(
        g,
        lambda: g.Transpose(x, perm=[0, *g.rng.permutation([1, 2, 3]).tolist()]),
        lambda: g.Reshape(g.Flatten(x, axis=pick(g, 0, 2)), g.Shape(x)),
        lambda: g.Gather(x, numbers(g, 0, shape[2] - 1, 5), axis=2),
        lambda: g.Softmax(x, axis=pick(g, 0, 1, 2, 3)),
    )()


def crop(g, x, shape, _):
    pads = [0, 0, *numbers(g, 0, 2, 2), 0, 0, 2, 2]
    if g.opset < 10:
        return g.Slice(g.Pad(x, pads=pads, value=0.5), starts=[1], ends=[-1], axes=[3])
    if g.opset == 10:
        return g.Slice(g.Pad(x, pads=pads, value=0.5), [1], [-1], [3])
    padded = g.Pad(x, pads, mode=pick(g, "constant", "edge"))
    return g.Slice(padded, *pick(g, ([1], [99], [2], [2]), ([-1], [-99], [-1], [-1])))


def resize(g, x, shape, _):
    scales, mode = [1, 1, pick(g, 1.0, 2.0), pick(g, 1.5, 2.0)], pick(g, "nearest", "linear")
    if g.opset < 9:
        return g.Upsample(x, scales=[*map(float, scales)], mode=mode)
    if g.opset < 11:
        return getattr(g, "Upsample" if g.opset == 9 else "Resize")(x, scales, mode=mode)
    return g.Resize(x, np.float32([]), scales, mode=mode)


def product(g, x, shape, _):
    y = g.Add(g.MatMul(x, g.random(5, shape[3]).T), g.random(5))
    return pick(
        g, lambda: g.Relu(y), lambda: g.MatMul(g.Transpose(y, perm=[0, 1, 3, 2]), g.Tanh(x))
    )()


LAYERS = [
    conv, conv, residual, deconv, pool, activation, constant_arithmetic, constant_arithmetic, join,
    gate, rearrange, rearrange, crop, resize, product,
]  # fmt: skip


def random_model(seed, steps=8):
    """A model for a batch of one, with two outputs."""
    g = Graph(opset=(7, 9, 10, 11, 13, 18, 19)[seed % 7], seed=seed)
    shapes = {g.input("x", *SHAPE): SHAPE}
    for _ in range(steps):
        x = pick(g, *[name for name, shape in shapes.items() if np.prod(shape) < 4000][-2:])
        y = pick(g, *LAYERS)(g, x, shapes[x], shapes)
        shapes[y] = oracle(g.model(y), {"x": np.zeros(SHAPE, np.float32)})[0].shape
    return g.model(*list(shapes)[:-3:-1])
