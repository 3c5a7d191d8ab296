"""The open-set methods that CELL's paper compares with, attached to a video model."""
