"""What is done with a trace: selection, prediction, effects, plots and cross-validation."""
