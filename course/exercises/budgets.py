"""Hold a trace to an exercise's budget. Counts, unlike times, are the same on every machine."""

from course.exercises.arguments import Case
from course.exercises.definition import Exercise
from course.tracer.findings import Finding
from course.tracer.results import Counts

TOO_MANY = {
    "threads": "Give each thread more of the work.",
    "global_reads": "Read a value once and use it many times, from a variable or shared memory.",
    "global_writes": "Build each result in a variable, and write it once.",
    "global_atomics": "`+=` on an array is atomic. Add up in a variable first, or assign with `=`.",
    "atomic_collisions": "Combine values within a thread or a block before they meet.",
    "transactions": "Let neighbouring threads touch neighbouring addresses.",
    "bank_conflicts": "Pad the shared array's rows by one, or give threads neighbouring words.",
}
TOO_FEW = {
    "threads": "Only the outermost loop is parallel: let it run over more of the work.",
    "barriers": "Let the threads of a block wait for each other with `ti.simt.block.sync()`.",
    "shared_reads": "This exercise asks for a `ti.simt.block.SharedArray`.",
    "shared_writes": "This exercise asks for a `ti.simt.block.SharedArray`.",
}


def over_budget(exercise: Exercise, case: Case, counts: Counts) -> list[Finding]:
    """A `cost` finding for each count outside its limits."""
    findings = []
    for limits, sign, words, advice in (
        (exercise.at_least, -1, "needs at least", TOO_FEW),
        (exercise.at_most, 1, "allows at most", TOO_MANY),
    ):
        for name, limit in (limits(*case) if limits else {}).items():
            if name not in vars(counts):
                raise ValueError(
                    f"a budget names {name!r}; the counts are {', '.join(vars(counts))}"
                )
            count = getattr(counts, name)
            if sign * count > sign * limit:
                message = (
                    f"The values are right, but the count of {name.replace('_', ' ')} is "
                    f"{count:,}, and this case {words} {int(limit):,}."
                )
                findings.append(Finding("cost", message, advice=advice.get(name, "")))
    return findings
