"""What samples a model again: `kfold` and `extend`."""
