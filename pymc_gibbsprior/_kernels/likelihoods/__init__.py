"""Likelihoods that are Gaussian given latent variables, and the draws of those."""
