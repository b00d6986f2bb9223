"""`course classroom`: hand out the lessons through nbgrader, and mark them."""

import argparse
import importlib.util

from course.paths import expanded


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    init = actions.add_parser("init", help="make an nbgrader course from the lessons")
    grade = actions.add_parser("grade", help="mark the submissions; this runs students' code")
    for action in (init, grade):
        action.add_argument("folder", metavar="DIR", type=expanded, help="the course")
    init.add_argument(
        "--lessons", type=int, nargs="+", default=(), metavar="N", help="only these (default: all)"
    )
    grade.add_argument("--assignment", metavar="NAME", help="only this one, as 01_first_kernel")
    grade.add_argument("--jobs", type=int, metavar="N", help="at a time (default: one a core)")
    grade.add_argument(
        "--time-limit",
        type=float,
        default=300,
        metavar="SECONDS",
        help="for each notebook (default: %(default)s)",
    )
    grade.add_argument("--again", action="store_true", help="also mark what has not changed")


def run(args: argparse.Namespace) -> int:
    if importlib.util.find_spec("nbgrader") is None:
        raise OSError("nbgrader is not installed; run: pip install nbgrader")
    if args.action == "init":
        from course.classroom.setting_up import create

        released = create(args.folder, args.lessons)
        print(f"Assignments released in {args.folder / 'release'}: {len(released)} new.")
        print(f"Put submissions in {args.folder / 'submitted' / 'STUDENT' / 'ASSIGNMENT'}.")
    else:
        from course.classroom.grading import grade

        done = grade(args.folder, args.assignment, args.jobs, args.time_limit, args.again)
        print(f"Notebooks: {done.marked} marked, {done.unchanged} unchanged. See {done.table}.")
    return 0
