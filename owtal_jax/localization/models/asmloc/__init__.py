"""ASM-Loc (He et al., CVPR 2022)."""
