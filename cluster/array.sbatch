#!/bin/bash
# sbatch array.sbatch STUDY STORE
# A run with no driver and no connections between nodes. Activate ubusweep's environment first.
# This file is all three stages: it prepares the store, then submits itself as an array and as the reduction.
#SBATCH --partition=FILL_IN
#SBATCH --account=FILL_IN
#SBATCH --job-name=ubusweep-array
#SBATCH --output=ubusweep-%A.log
#SBATCH --open-mode=append
#SBATCH --cpus-per-task=1
#SBATCH --mem=4G
#SBATCH --time=04:00:00
set -euo pipefail
tasks=${UBUSWEEP_TASKS:-200}   # the most in one array; mind your site's limit on queued jobs
rounds=${UBUSWEEP_ROUNDS:-20}  # the most arrays; each resumes the cells that outlasted the one before
study=${1:?give a study file} store=${2:?give a store} stage=${3:-prepare} round=${4:-1}

submit() { sbatch --parsable "$1" "$0" "$study" "$store" "${@:2}" | tail -n 1 | cut -d ';' -f 1; }
count() { ubusweep status -- "$store" | awk -v word="$1" 'NR <= 4 && $1 == word {gsub(",", ""); print $2}'; }

case $stage in
prepare)
    parts=$(ubusweep prepare --store "$store" -- "$study")
    ((parts)) || exec ubusweep reduce --workers 1 -- "$store"
    most=$(scontrol show config | awk '$1 == "MaxArraySize" {print $3}')
    parts=$((parts < tasks ? parts : tasks))
    parts=$((parts < most ? parts : most))
    array=$(submit "--array=0-$((parts - 1))" work "$round" "$parts")
    # afterany, since a task that reaches its wall time has not succeeded
    last=$(submit "--dependency=afterany:$array" reduce "$round")
    echo "Round $round is array $array, and its results will be in the log of job $last."
    ;;
work)
    exec ubusweep work --store "$store" --part "$SLURM_ARRAY_TASK_ID" --parts "$5" -- "$study"
    ;;
reduce)
    missing=$(count missing) failed=$(count failed)
    ((missing && round < rounds)) && exec bash "$0" "$study" "$store" prepare $((round + 1))
    ubusweep reduce --workers 1 -- "$store"
    ((missing + failed == 0)) || { ubusweep status -- "$store"; exit 1; }
    ;;
esac
