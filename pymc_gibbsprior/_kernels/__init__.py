"""The sampler's inner loops and the stored format. NumPy and Numba only."""
