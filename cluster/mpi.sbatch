#!/bin/bash
# sbatch mpi.sbatch STUDY STORE
# A whole run in one allocation. One rank is the scheduler, one the driver, and the rest are workers.
# Activate an environment with ubusweep[mpi] first. If the job expires, submit it again.
#SBATCH --partition=FILL_IN
#SBATCH --account=FILL_IN
#SBATCH --job-name=ubusweep-mpi
#SBATCH --output=ubusweep-%j.log
#SBATCH --ntasks=34
#SBATCH --mem-per-cpu=2G
#SBATCH --time=04:00:00
set -euo pipefail
study=${1:?give a study file} store=${2:?give a store}

# module load mpi
# export UBUSWEEP_INTERFACE=ib0  # the network between the nodes
exec mpirun -n "$SLURM_NTASKS" ubusweep run --store "$store" --mpi -- "$study"
