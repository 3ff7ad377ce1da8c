"""Proposals and sweeps, for any learner."""
