"""Worked cases of the update: libnd4j's own seven, and ten with a real sigmoid table.

`after` gives every row that changes. The tolerances are far below the size of the changes.
"""

from typing import NamedTuple

import numpy as np


class Case(NamedTuple):
    arguments: dict
    after: dict
    tolerance: float = 2e-6


def full(value, *shape):
    return np.full(shape, value, np.float32)


def sawtooth(step, low, high, *shape):
    k = np.arange(np.prod(shape)).reshape(shape)
    return (low + (high - low) * (k * step % 101) / 101).astype(np.float32)


def sigmoids(length):
    return (1 / (1 + np.exp(-6 * (2 * np.arange(length) / length - 1)))).astype(np.float32)


def counting(length, start=0):
    return np.arange(start, start + length, dtype=np.float32)


FLAT = {
    "syn0": full(0.01, 100, 10),
    "syn1": full(0.02, 100, 10),
    "exp_table": full(0.5, 10_000),
    "target": 0,
    "alpha": 0.001,
}
JAGGED = {
    "syn0": sawtooth(37, -1, 1, 12, 4),
    "syn1": sawtooth(59, -1, 1, 12, 4),
    "syn1neg": sawtooth(23, -1, 1, 12, 4),
    "exp_table": sigmoids(1000),
    "neg_table": counting(11),
    "target": 2,
    "alpha": 0.25,
}
BOTH = JAGGED | {
    "indices": [10, 7, 3],
    "codes": [1, 0, 1],
    "ng_starter": 5,
    "ns_rounds": 6,
    "random_value": 119,
}
PADDED = JAGGED | {
    "target": [2, 4],
    "indices": [[10, 7, -1], [10, -1, -1]],
    "codes": [[1, 0, -1], [0, -1, -1]],
    "alpha": [0.25, 0.1],
    "random_value": [1, 3],
}
VECTOR = {"inference_vector": np.array([0.1, -0.2, 0.3, -0.4], np.float32)}
SCORES = np.array([[1], [7], [-7], [6], [-6]], np.float32)
EDGES = {"syn0": full(1, 5, 1), "exp_table": sigmoids(1000), "target": 0, "alpha": 0.25}

CASES = {
    "one node": Case(
        FLAT | {"indices": [1], "codes": [0]}, {("syn0", 0): 0.01001, ("syn1", 1): 0.020005}, 1e-8
    ),
    "two nodes cancel": Case(
        FLAT | {"indices": [1, 2], "codes": [0, 1]},
        {("syn1", 1): 0.020005, ("syn1", 2): 0.019995},
        1e-8,
    ),
    "zero tables": Case(
        {
            "syn0": full(0, 100, 150),
            "syn1": full(0, 100, 150),
            "syn1neg": full(0, 100, 150),
            "exp_table": full(0, 1000),
            "neg_table": counting(1000, 1),
            "target": 0,
            "ng_starter": 1,
            "indices": [1, 2, 3, 4, 5],
            "codes": [1, 1, 0, 1, 1],
            "alpha": 1.25,
            "random_value": 119,
            "workers": 3,
        },
        {},
        1e-8,
    ),
    "one negative": Case(
        {
            "syn0": full(0.01, 10, 10),
            "syn1neg": full(0.03, 10, 10),
            "exp_table": full(0.5, 1000),
            "neg_table": full(0, 1000),
            "target": 1,
            "ng_starter": 3,
            "alpha": 0.001,
            "random_value": 2,
            "ns_rounds": 1,
        },
        {("syn1neg", 3): 0.030005, ("syn1neg", 0): 0.029995},
        1e-8,
    ),
    "batch of paths": Case(
        FLAT
        | {
            "target": [0, 5],
            "indices": [[1, 2], [3, 4]],
            "codes": [[0, 1], [1, 1]],
            "alpha": [0.001, 0.024],
        },
        {
            ("syn1", 1): 0.020005,
            ("syn1", 2): 0.019995,
            ("syn0", 5): 0.00952,
            ("syn1", 3): 0.01988,
            ("syn1", 4): 0.01988,
        },
        1e-8,
    ),
    "both objectives": Case(
        BOTH,
        {
            ("syn0", 2): [1.0756704, -0.46604759, -0.086986154, -0.96041638],
            ("syn1", 3): [-1.0154194, 0.20471738, -0.65692419, 0.56321257],
            ("syn1", 7): [-0.18719456, 0.83409268, 0.087411016, -0.89130175],
            ("syn1", 10): [-0.38209614, 0.95507687, 0.025773712, -0.63705331],
            ("syn1neg", 5): [0.21464625, 0.51452714, -0.94009149, -0.64021063],
            ("syn1neg", 6): [-0.34229857, 0.51478988, 0.73803556, -0.40487599],
            ("syn1neg", 8): [-0.47888017, 0.054744836, 0.46499288, 0.99861789],
            ("syn1neg", 9): [-0.65855205, -0.12278776, 0.28622353, 0.82198781],
            ("syn1neg", 10): [-0.83775371, -0.30054194, 0.10763253, 0.64484429],
        },
    ),
    "fallback rows": Case(
        JAGGED | {"neg_table": counting(1000), "ng_starter": 5, "ns_rounds": 6, "random_value": 3},
        {
            ("syn0", 2): [0.47912461, -0.14153218, 0.31183681, -0.95200896],
            ("syn1neg", 1): [0.54703182, -0.59329224, -0.37154239, 0.48813358],
            ("syn1neg", 2): [0.49702433, -0.83193105, -0.50112867, 0.16991594],
            ("syn1neg", 3): [0.35896531, 0.97092581, -0.66411388, -0.052153394],
            ("syn1neg", 5): [0.21464625, 0.51452714, -0.94009149, -0.64021063],
            ("syn1neg", 6): [-0.21358028, 0.45412952, 0.78685975, -0.54543042],
        },
    ),
    "every draw is the positive": Case(
        JAGGED | {"neg_table": full(5, 11), "ng_starter": 5, "ns_rounds": 3, "random_value": 3},
        {
            ("syn0", 2): [0.87475497, -0.33666569, 0.20641312, -1.0050076],
            ("syn1neg", 5): [0.21464625, 0.51452714, -0.94009149, -0.64021063],
        },
    ),
    "a saturated node is skipped": Case(
        EDGES | {"syn1": SCORES, "indices": [1, 2, 3, 4], "codes": [1, 0, 1, 0]},
        {("syn0", 0): [-0.49629104], ("syn1", 4): [-5.750618]},
    ),
    "a saturated word takes a full step": Case(
        EDGES | {"syn1neg": SCORES, "neg_table": full(1, 4), "ng_starter": 2, "ns_rounds": 1},
        {("syn0", 0): [-2.5], ("syn1neg", 1): [6.75], ("syn1neg", 2): [-6.75]},
    ),
    "a score of exactly six": Case(
        EDGES
        | {
            "syn1neg": SCORES,
            "exp_table": sigmoids(1200),
            "neg_table": full(3, 4),
            "ng_starter": 1,
            "ns_rounds": 1,
        },
        {},
    ),
    "padded paths": Case(
        PADDED,
        {
            ("syn0", 2): [0.86369282, -0.42375526, 0.32324168, -0.92976135],
            ("syn0", 4): [0.69224316, -0.4682447, 0.19017811, 0.86989212],
            ("syn1", 7): [-0.18719456, 0.83409268, 0.087411016, -0.89130175],
            ("syn1", 10): [-0.32434729, 0.91156745, 0.040804233, -0.56348288],
        },
    ),
    "one pass of inference": Case(
        BOTH | VECTOR,
        {("inference_vector", ...): [0.42662403, -0.22328833, -0.13456452, -0.54679626]},
    ),
    "four passes of inference": Case(
        BOTH | VECTOR | {"iterations": 4},
        {("inference_vector", ...): [0.45684764, -0.25974253, -0.22424138, -0.50721014]},
    ),
    "inference on a batch": Case(
        PADDED | VECTOR | {"ng_starter": [5, 6], "ns_rounds": 2, "iterations": 3},
        {("inference_vector", ...): [0.046777364, -0.045896091, 0.040323772, -0.52804726]},
    ),
}

# Two of libnd4j's cases give no values.
ANY_ORDER = FLAT | {"syn0": sawtooth(37, 0, 1, 100, 10), "syn1": sawtooth(59, 0, 1, 100, 10)}
MOSTLY_FALLBACK = {
    "syn0": full(0.01, 100, 10),
    "syn1neg": full(0, 100, 10),
    "exp_table": full(0.5, 10_000),
    "neg_table": counting(100_000),
    "target": [0, 5],
    "ng_starter": [3, 8],
    "alpha": [0.001, 0.024],
    "random_value": [1, 3],
    "ns_rounds": 5,
}

# seed, entries in a table that counts from 0, words: the first six rows drawn
DRAWS = {
    (1, 100000, 100000): [84748, 80717, 1561, 19407, 2010, 74991],
    (119, 1000, 1000): [119, 282, 807, 396, 187, 611],
    (-5, 1000, 1000): [745, 851, 280, 794, 188, 665],
    (3, 100000, 100): [60, 1, 45, 61, 80, 68],
}
