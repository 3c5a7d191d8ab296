"""An experiment is a list of runs and a summary, as for a table of a paper."""
