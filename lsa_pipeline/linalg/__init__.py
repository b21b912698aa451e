"""Numerical kernels on NumPy, SciPy and Numba. No other package emits LLVM IR."""
