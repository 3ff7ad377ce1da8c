"""A chain. `updates` makes a draw, `adaptation` tunes it, and `checks` watches the result.

This layer knows arrays and a density, and not PyMC.
"""
