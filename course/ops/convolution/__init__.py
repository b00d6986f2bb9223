"""2-D convolution. `op.py` is the ladder; `plain`, `gpu_tiles` and `cpu_blocks` are its kernels."""
