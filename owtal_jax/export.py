"""Exports a localization model's networks, to run without this package."""

from owtal_jax.core import cli
from owtal_jax.core.runtime import exporting
from owtal_jax.localization import TASK
from owtal_jax.localization.export import export
from owtal_jax.localization.loading import load_saved


def main() -> None:
    flags = exporting.parse_flags(TASK, __doc__)
    export(load_saved(flags.model, flags.trust), flags.output, flags.format)
    print(f"Exported to {flags.output}")


if __name__ == "__main__":
    cli.run(main)
