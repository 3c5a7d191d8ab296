#!/usr/bin/env bash
# What tpu.sh runs on each worker: tpu_worker.sh install SETUP, then tpu_worker.sh train COMMAND...
set -euo pipefail
cd "$(dirname "$0")/.."
action=$1
shift

if [[ $action == install ]]; then
  # The TPU images' own Python is too old.
  python3 -m pip install --quiet --user uv
  [[ -x .venv/bin/python ]] || python3 -m uv venv --quiet --seed --python 3.12 .venv
  bash scripts/setup.sh .venv tpu,gcs
  PATH=$PWD/.venv/bin:$PATH exec bash -ec "$1"
fi

# gcloud repeats its command when a connection drops. So training is detached, and a second call
# follows the first one's log.
if mkdir .job 2>/dev/null; then
  : >.job/log
  # shellcheck disable=SC2016
  PATH=$PWD/.venv/bin:$PATH nohup bash -c '"$@"; echo $? >.job/status' - "$@" \
    </dev/null >>.job/log 2>&1 &
  echo $! >.job/pid
fi
tail -n +1 -f -s 0.2 "--pid=$(cat .job/pid)" .job/log
# Without a status, the machine went down under the job.
status=$(cat .job/status 2>/dev/null || echo 143)
exit $((status == 255 ? 1 : status)) # 255 would read as a failure of ssh.
