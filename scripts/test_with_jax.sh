#!/usr/bin/env bash
# Runs the core tests on another JAX and Flax, kept beside the environment. Colab's, for example:
#   scripts/test_with_jax.sh 0.7.2 0.11.2
set -euo pipefail
cd "$(dirname "$0")/.."
venv=${VENV:-.venv}
target=$venv/jax-$1-flax-$2

if [[ ! -e $target/.installed ]]; then
  # Everything that does not depend on JAX keeps its pinned version.
  "$venv/bin/uv" pip install --quiet --python "$venv/bin/python" --target "$target" \
    --constraint <(grep -Ev '^(jax|jaxlib|flax|optax|chex|orbax-[a-z]*)==' constraints.txt) \
    "jax==$1" "flax==$2"
  touch "$target/.installed"
fi
PYTHONPATH=$(cd "$target" && pwd)
export PYTHONPATH
"$venv/bin/python" -c "import jax; assert jax.__version__ == '$1', jax.__version__"
exec "$venv/bin/python" -m pytest -n 2 --dist=loadfile \
  tests/core/training tests/core/layers/test_{layers,noise}.py \
  tests/localization/test_{co2net_oracle,segment_method}.py \
  tests/test_released.py
