"""A processor runs only one of the two ways of making noise, so the other is tested in a new process."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

import ubusweep
from models import model
from ubusweep.kernels.compiling import FEW_REGISTERS
from ubusweep.targets import Python

OTHER_WAY = f"""
import sys, numpy
from ubusweep.kernels import compiling
compiling.FEW_REGISTERS = {not FEW_REGISTERS}
from ubusweep.kernels import loop
assert loop.FEW_REGISTERS is {not FEW_REGISTERS}
from kernels.test_passes import paths
numpy.save(sys.argv[1], paths())
"""


def paths():
    """With own and shared streams, and lanes that end inside a vector, a pair of them and a strip."""
    targets = (Python(d=d, factory=model(mode=0)["factory"]) for d in (3, 200, 512, 523, 1000))
    return np.concatenate([ubusweep.sample(each, 0.3, 40, 3, keep=7).v.values.ravel() for each in targets])


def test_noise_has_the_same_bits_in_one_pass_as_in_three(tmp_path):
    settings = {"NUMBA_CACHE_DIR": str(tmp_path), "PYTHONPATH": str(Path(__file__).parents[1])}
    file = tmp_path / "paths.npy"
    subprocess.run([sys.executable, "-c", OTHER_WAY, file], env=os.environ | settings, check=True)
    np.testing.assert_array_equal(np.load(file), paths())
