"""What is read from a trace alone: selection, effects, and the checks on its draws."""
