"""Finds the packages; the metadata lives in pyproject.toml."""

from setuptools import find_packages, setup

setup(packages=[*find_packages(include=["owtal_jax*", "grounding_jax*"]), "owtal_jax.configs"])
