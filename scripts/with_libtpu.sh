#!/usr/bin/env bash
# Runs Python with the TPU compiler, which is large, so it is kept beside the environment:
#   scripts/with_libtpu.sh -m benchmarks.compile_accelerators
set -euo pipefail
cd "$(dirname "$0")/.."
venv=${VENV:-.venv}
python=$venv/bin/python

wanted=$("$python" -c '
from importlib.metadata import requires
print(next(r.partition(";")[0].strip() for r in requires("jax") if r.startswith("libtpu")))')
target=$venv/libtpu/${wanted//[^0-9.]/}
[[ -d $target/libtpu ]] ||
  "$venv/bin/uv" pip install --quiet --python "$python" --no-deps --target "$target" "$wanted" ||
  exit 69 # EX_UNAVAILABLE, so that a caller can tell this from a failure to compile.

# Without these, libtpu asks a cloud metadata server what machine it is on.
export JAX_PLATFORMS=cpu TPU_SKIP_MDS_QUERY=1 ENABLE_RUNTIME_UPTIME_TELEMETRY=0
export TPU_ACCELERATOR_TYPE=v5litepod-4 TPU_WORKER_HOSTNAMES=localhost TPU_WORKER_ID=0
export PYTHONPATH=$target
if unshare --net true 2>/dev/null; then
  exec unshare --net "$python" "$@"
fi
exec "$python" "$@"
