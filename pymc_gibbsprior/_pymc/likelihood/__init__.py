"""All that reads the model's graph. `description.py` gives the rest one view of it."""
