"""The Flax modules and losses of CELL and its backbones."""
