"""A model as a native library: the Numba kernels, compiled ahead of time, behind a C interface."""
