"""A chain, the updates of a draw, tuning and health. This layer knows arrays, and not PyMC."""
