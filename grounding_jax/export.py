"""Exports a grounding model's network and word vectors, to run without this package."""

from grounding_jax.grounding import TASK
from grounding_jax.grounding.export import export
from grounding_jax.grounding.model import Model
from owtal_jax.core import cli
from owtal_jax.core.runtime import exporting


def main() -> None:
    flags = exporting.parse_flags(TASK, __doc__)
    export(Model.load(flags.model, flags.trust), flags.output, flags.format)
    print(f"Exported to {flags.output}")


if __name__ == "__main__":
    cli.run(main)
