"""Files that are written whole, locks, and the saved model's format."""
