"""`exemplar` and its backbone, which are ours: they learn from tags, points and segments."""
