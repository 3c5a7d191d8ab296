"""The Flax modules and losses of DeNet."""
