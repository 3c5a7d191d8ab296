"""CELL (Chen, Gao and Xu, CVPR 2023), with one function for each equation."""
