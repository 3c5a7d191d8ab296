"""Training: the run driver, the one loop, its input, checkpoints and logs."""
