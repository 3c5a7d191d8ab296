"""Our additions to DeNet for small data, as subclasses of the paper's. All are off by default."""
