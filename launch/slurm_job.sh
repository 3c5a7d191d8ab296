#!/usr/bin/env bash
# The batch script that slurm.sh submits: slurm_job.sh RESTARTS LEAST_MINUTES COMMAND...
set -euo pipefail
restarts=$1 least=$2
shift 2

trap : TERM # The job must outlive its tasks while they save.
status=0
# The first task to exit must not end one that is still writing.
srun --kill-on-bad-exit=0 --wait=0 "--cpus-per-task=${SLURM_CPUS_PER_TASK:-1}" "$@" || status=$?
((status == 143)) || exit "$status"

# scancel also sends SIGTERM. A job that is no longer running is cancelled, or Slurm requeues it.
job=$(scontrol show job "$SLURM_JOB_ID")
[[ $job == *JobState=RUNNING* ]] || exit "$status"
# A limit that the partition set is not known before the job is submitted.
if [[ $job =~ TimeLimit=([0-9]+):([0-9]+): ]] &&
  ((10#${BASH_REMATCH[1]} * 60 + 10#${BASH_REMATCH[2]} < least)); then
  echo "Not requeued: the time limit leaves no time to train before Slurm's warning." \
    "Submit the job again with --time." >&2
  exit "$status"
fi
if ((${SLURM_RESTART_COUNT:-0} >= restarts)); then
  echo "Stopped after $restarts restarts. Submit the job again to resume." >&2
  exit "$status"
fi
scontrol requeue "$SLURM_JOB_ID"
