"""The second half of a trace: the simulated GPU that the translated kernel runs on."""
