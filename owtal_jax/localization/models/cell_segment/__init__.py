"""`cell_segment` and its backbone, which are ours: known, unknown or nothing, for each segment."""
