"""From a table as the user has it to the codes, cut grid and variables that the kernels use."""
