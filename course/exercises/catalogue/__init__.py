"""The exercises, in a file for each lesson. `course.exercises.lookup` finds them."""
