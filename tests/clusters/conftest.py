from slurm_fixture import slurm, slurm_daemons  # noqa: F401
