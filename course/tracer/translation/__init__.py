"""The first half of a trace: turn a kernel into plain Python, by Taichi's rules."""
