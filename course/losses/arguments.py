"""Check a batch of logits and targets, and move it to the device."""

import numpy as np

from course.losses.versions import MOST_CLASSES
from course.runtime.arguments import Input, check_indices, floats, numeric
from course.runtime.dtypes import convert, require_dtype
from course.runtime.tensor import BFLOAT16, Tensor, tensor

HALVES = (np.dtype(np.float16), BFLOAT16)


def batch(logits: Input, targets: Input) -> tuple[Tensor, Tensor]:
    """Logits in float32, or in their own dtype if that has 16 bits; and targets in int32."""
    scores, wanted = numeric(logits, "logits", 2), numeric(targets, "targets", 1)
    rows, classes = scores.shape
    if not 1 <= classes <= MOST_CLASSES:
        raise ValueError(
            f"logits has shape {scores.shape}, but must have from 1 to {MOST_CLASSES:,} classes"
        )
    if len(wanted) != rows:
        raise ValueError(
            f"targets has {len(wanted)} entries, but must have one for each of the {rows} rows "
            "of logits"
        )
    check_indices(wanted, "targets", classes)

    if scores.dtype in HALVES:
        require_dtype(scores.dtype)
        scores = scores if isinstance(scores, Tensor) else tensor(scores)
    else:
        scores = floats(scores, "logits")
    if not isinstance(wanted, Tensor):
        return scores, tensor(wanted, np.int32)
    return scores, wanted if wanted.dtype == np.int32 else convert(wanted, np.int32)
