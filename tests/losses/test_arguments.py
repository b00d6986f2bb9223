import numpy as np
import pytest

import course
from course.losses import accuracy, count_correct, cross_entropy, cross_entropy_grad

LOGITS = np.zeros((2, 3), np.float32)
every_op = pytest.mark.parametrize(
    "op", [cross_entropy, cross_entropy_grad, count_correct, accuracy], ids=lambda op: op.__name__
)


@every_op
@pytest.mark.parametrize("target", [3, -1, 2**32])  # the last is 0 in 32 bits
def test_a_target_out_of_range(backend, op, target):
    for place in np.asarray, course.tensor:
        with pytest.raises(ValueError, match=f"targets holds {target}, but must be from 0 to 2"):
            op(LOGITS, place([0, target]))


@every_op
@pytest.mark.parametrize(
    ("logits", "targets", "error", "says"),
    [
        (LOGITS, [0], ValueError, "targets has 1 entries.* 2 rows"),
        (LOGITS, [0.0, 1.0], TypeError, "targets has dtype float64"),
        (LOGITS, ["cat", "dog"], TypeError, "targets has dtype"),
        (LOGITS, np.eye(2, 3), ValueError, r"targets has shape \(2, 3\)"),
        (LOGITS[0], [0], ValueError, "logits has shape.* 2 axes"),
        (LOGITS[:, :0], [0, 0], ValueError, "from 1 to"),
        (np.broadcast_to(0.0, (2, 2**24 + 1)), [0, 0], ValueError, "16,777,216 classes"),
        (LOGITS + 1j, [0, 0], TypeError, "logits has dtype complex"),
    ],
)
def test_a_malformed_batch(cpu, op, logits, targets, error, says):
    with pytest.raises(error, match=says):
        op(logits, targets)


@every_op
def test_an_unknown_version(cpu, op):
    with pytest.raises(ValueError, match=r"version is 'fast'.*thread_per_row"):
        op(LOGITS, [0, 0], version="fast")


def test_an_unknown_reduction(cpu):
    with pytest.raises(ValueError, match="reduction is 'average'"):
        cross_entropy(LOGITS, [0, 0], "average")


def test_the_gradient_cannot_overwrite_the_logits(cpu):
    logits = course.tensor(LOGITS)
    with pytest.raises(ValueError, match="in place"):
        cross_entropy_grad(logits, [0, 0], out=logits)
