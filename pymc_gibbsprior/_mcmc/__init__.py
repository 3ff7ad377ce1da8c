"""A chain. `draw.py` lists its updates, and `paths` has what differs between likelihoods.

This layer knows arrays and a density, and not PyMC.
"""
