"""From a recipe and its overrides to checked settings."""
