"""How the kernels are compiled. Every use of Numba's private parts is in this folder."""
