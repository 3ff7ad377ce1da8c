"""The updates that every path shares. Each does nothing where it does not apply."""
