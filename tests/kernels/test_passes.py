"""A processor makes noise, tanh and products in one of two ways. The other is tested in a new process."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

import ubusweep
from models import model
from ubusweep.chains import start_chains
from ubusweep.kernels.compiling import FEW_REGISTERS
from ubusweep.kernels.coupling import Coupling
from ubusweep.kernels.program import advance
from ubusweep.schemes import UBU, Level, parse_scheme
from ubusweep.targets import Product, Python

OTHER_WAY = f"""
import sys, numpy
from ubusweep.kernels import compiling
compiling.FEW_REGISTERS = {not FEW_REGISTERS}
from ubusweep.kernels import lanes, loop
assert loop.FEW_REGISTERS is {not FEW_REGISTERS} and (lanes.PART < lanes.WIDTH) is loop.FEW_REGISTERS
from kernels.test_passes import paths
numpy.save(sys.argv[1], paths())
import conftest
from kernels import test_thin
test_thin.test_every_shape_agrees_with_numpy()
"""


def paths():
    """With own and shared streams, and lanes that end inside a vector, a pair of them and a strip."""
    targets = (Python(d=d, factory=model(mode=0)["factory"]) for d in (3, 200, 512, 523, 1000))
    runs = [ubusweep.sample(each, 0.3, 40, 3, keep=7) for each in targets]
    past_the_cache = Python(d=2**20 + 23, factory=model(mode=0)["factory"])
    runs.append(ubusweep.sample(past_the_cache, 0.3, 20))
    product = Product(d=700, m=0.3, sharpness=2, shift=1)
    runs += [ubusweep.sample(product, 0.3, 40, 2, keep=7, scheme=name) for name in ("ubu", "baoab", "ee")]
    ladders = [coupled(product), coupled(past_the_cache, shared=True)]
    return np.concatenate([run.v.values.ravel() for run in runs] + ladders)


def coupled(target, shared=False):
    """Levels whose gradients fall due at different times, over two programs."""
    coupling = Coupling((Level(parse_scheme("obabo")), Level(UBU, 2), Level(UBU, 4)), 0.3, 2.0, 0.1)
    ensemble = start_chains(target, coupling, [bytes(16)], 1, range(target.d), shared)
    for steps in (19, 5):
        ensemble.run(ensemble.assemble(advance(coupling, steps)), ensemble.new_draws(0))
    return ensemble.current().ravel()


def test_paths_have_the_same_bits_in_one_pass_as_in_several(tmp_path):
    settings = {"NUMBA_CACHE_DIR": str(tmp_path), "PYTHONPATH": str(Path(__file__).parents[1])}
    file = tmp_path / "paths.npy"
    subprocess.run([sys.executable, "-c", OTHER_WAY, file], env=os.environ | settings, check=True)
    np.testing.assert_array_equal(np.load(file), paths())
