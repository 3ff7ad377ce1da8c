"""The variables, the step, and the PyTensor graph that joins them."""
