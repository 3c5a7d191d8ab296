#!/usr/bin/env bash
# Creates or updates a virtual environment with the project in it: setup.sh VENV [EXTRAS]
set -euo pipefail
cd "$(dirname "$0")/.."
venv=$1
extras=dev${2:+,$2}

# Each candidate is run, because a pyenv shim exists even for a version that is not selected.
find_python() {
  local probe='import sys
if not (3, 11) <= sys.version_info < (3, 15): sys.exit(1)
print(sys.executable)'
  if [[ -n ${PYTHON:-} ]]; then
    "$PYTHON" -c "$probe"
    return
  fi
  for version in 3.12 3.13 3.11 3.14; do
    "python$version" -c "$probe" 2>/dev/null && return
    PYENV_VERSION=$version "python$version" -c "$probe" 2>/dev/null && return
  done
  python3 -c "$probe" 2>/dev/null
}

wanted=$(cat pyproject.toml setup.py constraints.txt scripts/setup.sh <(echo "$extras $PWD") | cksum)
[[ $(cat "$venv/.installed" 2>/dev/null) == "$wanted" ]] && exit

if [[ ! -x $venv/bin/python ]]; then
  python=$(find_python) || {
    echo "error: Python 3.11 to 3.14 is needed. Install one, or run: make PYTHON=/path/to/python" >&2
    exit 2
  }
  if [[ $("$python" -c 'import platform as p; print(p.system(), p.machine())') == "Darwin x86_64" ]]; then
    echo "error: $python is for Intel Macs, for which JAX and TensorFlow have no current release." \
      "On Apple silicon, run: make PYTHON=/path/to/an/arm64/python. Otherwise use Linux or Colab." >&2
    exit 2
  fi
  "$python" -m venv "$venv" || {
    rm -f "$venv/bin/python"
    exit 2
  }
fi
"$venv/bin/python" -m pip --version >/dev/null 2>&1 || "$venv/bin/python" -m ensurepip >/dev/null
[[ -x $venv/bin/uv ]] || "$venv/bin/python" -m pip install --quiet uv
echo "Installing into $venv"
install=("$venv/bin/uv" pip install --quiet --compile-bytecode --python "$venv/bin/python")
"${install[@]}" 'setuptools>=77'
# setup.py looks for the environment's TensorFlow, which uv's isolation would hide.
"${install[@]}" --no-build-isolation-package owtal-jax --reinstall-package owtal-jax \
  --constraint constraints.txt --editable ".[$extras]"
"$venv/bin/python" -m owtal_jax.fetch tagger >/dev/null 2>&1 ||
  echo "note: spaCy's English tagger is not installed. Retry: $venv/bin/python -m owtal_jax.fetch tagger" >&2
echo "$wanted" >"$venv/.installed"
