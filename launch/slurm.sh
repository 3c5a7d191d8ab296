#!/usr/bin/env bash
set -euo pipefail
# shellcheck source=launch/common.sh
source "$(dirname "$0")/common.sh"

usage() {
  cat <<'END'
Submits training to Slurm, with one task for each GPU. The job saves and requeues itself
when it is preempted, and five minutes before its time limit (a quarter of a short one).

usage: launch/slurm.sh [OPTIONS] MODULE [FLAGS...]

  --nodes=N          how many (1)
  --gpus-per-node=N  GPUs, and so tasks, on each (1)
  --restarts=N       the most times that the job requeues itself (20)
  --dry-run          print the command, and submit nothing

Any other --name=VALUE goes to sbatch, such as --time=4:00:00, --partition=gpu or --mem=64G.
$PYTHON names the interpreter. Every node must see it, the features and --workdir.
END
}

# The minutes in any of Slurm's forms of a time limit, rounded up as it does; 0 for no limit.
minutes() {
  local days=0 clock=$1 a b c
  [[ $1 =~ ^([0-9]+-)?[0-9]+(:[0-9]+){0,2}$ ]] || { echo 0 && return; }
  [[ $1 != *-* ]] || days=${1%-*} clock=${1#*-}
  IFS=: read -r a b c <<<"$clock"
  [[ $1 == *-* || -n $c ]] || c=$b b=$a a=0 # Minutes, or minutes and seconds.
  echo $(((10#$days * 24 + 10#$a) * 60 + 10#${b:-0} + (10#${c:-0} + 59) / 60))
}

nodes=1 gpus=1 restarts=20 time=${SBATCH_TIMELIMIT:-} time_min='' signal=''
options=(--job-name=owtal --cpus-per-task=4)
while [[ ${1:-} == -* ]]; do
  case $1 in
    --nodes=*) nodes=${1#*=} ;;
    --gpus-per-node=*) gpus=${1#*=} ;;
    --restarts=*) restarts=${1#*=} ;;
    --dry-run) dry_run=true ;;
    -h | --help) usage && exit ;;
    *) options+=("$1") ;;
  esac
  case $1 in
    --time=*) time=${1#*=} ;;
    -t?*) time=${1#-t} ;;
    --time-min=*) time_min=${1#*=} ;;
    --signal=*) signal=${1#*=} ;;
  esac
  shift
done
need_module "$@"
need_number --nodes "$nodes" 1
need_number --gpus-per-node "$gpus" 1
need_number --restarts "$restarts" 0
need_program sbatch

limit=$(minutes "${time_min:-$time}")
lead_s=$((limit == 0 || limit > 20 ? 300 : limit * 15))
if [[ -n $signal ]]; then # The user's own, which replaces ours.
  [[ $signal =~ @([0-9]+)$ ]] && lead_s=$((10#${BASH_REMATCH[1]})) || lead_s=60
fi
# Slurm may signal a minute early, and training needs another to start.
least=$(((lead_s + 120 + 59) / 60))
((limit == 0 || limit >= least)) ||
  refuse "A time limit of $limit min leaves no time to train before Slurm's warning. Give at least $least."

# JAX picks a task's GPU by its rank on the node, so each task must see them all: no --gpus-per-task.
# Without "B:", Slurm signals the tasks themselves. Passed on through srun, SIGTERM becomes SIGKILL.
run sbatch "--nodes=$nodes" "--gpus-per-node=$gpus" "--ntasks-per-node=$gpus" \
  --requeue --open-mode=append "--signal=TERM@$lead_s" "${options[@]}" \
  "$checkout/launch/slurm_job.sh" "$restarts" "$least" \
  "$(default_python)" -m "$@" --config.runtime.cluster=true --config.runtime.platform=gpu
