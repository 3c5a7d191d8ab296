#!/usr/bin/env bash
# Runs the notebooks, and then the core tests, among the packages of one of Colab's images:
#   scripts/test_on_colab.sh tpu|cpu [TEST...]
# $OWTAL_REFERENCE_DATA/data/colab/<image>.txt is the output of `pip freeze` on that image.
set -euo pipefail
cd "$(dirname "$0")/.."
list=${OWTAL_REFERENCE_DATA:?must name the folder of reference data}/data/colab/${1:?tpu or cpu}.txt
shift
(($#)) || set -- tests/core/training tests/core/layers/test_{layers,noise}.py \
  tests/localization/test_{co2net_oracle,segment_method}.py tests/test_released.py
bin=${VENV:-.venv}/bin jobs=${JOBS:-2}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
python=$scratch/env/bin/python
export JAX_PLATFORMS=cpu
unset PYTHONPATH PYTHONDONTWRITEBYTECODE # Each command would compile TensorFlow again.

# Of the image's packages, only those that we use and what they need, but no accelerator's. They
# are overrides, because an image need not satisfy its own packages' requirements.
tr 'A-Z_' 'a-z-' <"$list" >"$scratch/image.txt"
{ grep -o '^[a-z][^=]*' constraints.txt && echo pip; } | sed 's/.*/^&==/' >"$scratch/used.txt"
PYENV_VERSION=3.13 "$bin/uv" venv --quiet --python 3.13 "$scratch/env"
grep -f "$scratch/used.txt" "$scratch/image.txt" |
  "$bin/uv" pip compile --quiet --python "$python" --override "$scratch/image.txt" - |
  grep -Fxf "$scratch/image.txt" |
  "$bin/uv" pip install --quiet --python "$python" --no-deps --requirement -

OWTAL_COLAB_PYTHON=$python "$bin/pytest" -n "$jobs" tests/test_notebooks.py -m slow

"$bin/uv" pip install --quiet --python "$python" --no-deps --editable .
"$bin/uv" pip install --quiet --python "$python" hypothesis pytest-xdist
"$python" -m pytest -n "$jobs" --dist=loadfile "$@"
