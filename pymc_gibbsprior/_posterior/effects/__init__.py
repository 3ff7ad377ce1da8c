"""What f does: predictions, curves, shares of variance and Shapley values."""
