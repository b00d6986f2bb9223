"""Backends, tensors, launches, recording, timing, and swapping in a student's kernel.

Nothing is imported here, so that `devices` can be used where Taichi cannot.
"""
