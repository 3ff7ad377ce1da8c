"""The whole prior of an ensemble: its learners, draws from it, and its prior inclusion."""
