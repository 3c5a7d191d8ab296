"""DeNet (Zhou et al., CVPR 2021), with one function or module for each equation."""
