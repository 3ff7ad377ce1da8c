"""Likelihoods that are normal given latent variables: one file each, listed in `table.py`."""
