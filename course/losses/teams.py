"""Give each job to a subgroup, without knowing how many lanes one has.

The host starts a warp's worth of threads for each job. In the kernel, subgroup s begins with job
first + s, and strides by the number of subgroups: so narrow ones idle and wide ones take several.
"""

from collections.abc import Iterator

from course.ops.subgroup import WARP
from course.runtime.backend import current
from course.runtime.launch import MOST_STEPS, shares

TEAM_BLOCK = 128  # threads; a multiple of every subgroup size
FEWEST_LANES = 4


def subgroup_launches(jobs: int, steps: int) -> Iterator[tuple[int, int, int]]:
    """(first job, last job, threads) for each launch, if a job takes a lane `steps` loop steps."""
    if not current().is_gpu:
        yield 0, jobs, jobs
        return
    for first, last in shares(jobs * WARP, min(steps, MOST_STEPS)):
        yield first // WARP, last // WARP, -(-(last - first) // TEAM_BLOCK) * TEAM_BLOCK
