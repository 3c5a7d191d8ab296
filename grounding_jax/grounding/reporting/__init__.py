"""What a person reads: the report, `predict`'s output and the paper's tables."""
