"""Each learner's marginal likelihood and coefficients, behind `interface.py`."""
