"""What networks are built from: the batch, layers that respect padding, and noise."""
