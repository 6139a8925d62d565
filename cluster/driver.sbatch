#!/bin/bash
# sbatch driver.sbatch STUDY STORE PROFILE
# The driver of `--cluster` as a small job, for sites that allow nothing long on login nodes.
# Activate ubusweep's environment first. If this job expires it cancels its workers: submit it again.
#SBATCH --partition=FILL_IN
#SBATCH --account=FILL_IN
#SBATCH --job-name=ubusweep-driver
#SBATCH --output=ubusweep-%j.log
#SBATCH --cpus-per-task=2
#SBATCH --mem=4G
#SBATCH --time=2-00:00:00
set -euo pipefail
study=${1:?give a study file} store=${2:?give a store} profile=${3:?give a profile such as slurm.toml}

# With exec, Slurm's SIGTERM reaches the driver.
exec ubusweep run --store "$store" --cluster "$profile" -- "$study"
