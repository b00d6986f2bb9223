"""Time every rung and every whole job beside its peers, and place them under the device's roof."""

from course.bench.ceilings import roofline
from course.bench.results import Contest, Entry, Results, Roofline, recorded
from course.bench.running import job_names, run

__all__ = ["Contest", "Entry", "Results", "Roofline", "job_names", "recorded", "roofline", "run"]
