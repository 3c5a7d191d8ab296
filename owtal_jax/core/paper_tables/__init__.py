"""Reproducing a paper's table: its runs, and its results beside the published ones."""
