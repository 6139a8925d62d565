"""ubusweep beside its peers, on one core, in one run. Prints the tables of docs/benchmarks.md.

Usage: python benchmarks/speed.py [SECTION ...]
"""

# ruff: noqa: E402
from timing import best_time, best_times, figure, markdown, use_one_core

use_one_core()

import json
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numba
import numpy as np
import zarr

import ubusweep
from commands import command
from peers import jax_estimator, jax_steps, today
from ubusweep.chains import start_chains
from ubusweep.estimators.ladder import Ladder
from ubusweep.kernels.compiling import processor
from ubusweep.kernels.coupling import Coupling
from ubusweep.kernels.program import GRADIENT, advance, assemble
from ubusweep.schemes import UBU
from ubusweep.simulate import shares_noise
from ubusweep.targets import Gaussian, Product, Python

SCHEMES = "ubu", "bub", "baoab", "obabo", "aboba", "ee"
SAMPLES = (  # d, chains and steps
    (2, 1, 200_000),
    (2, 1, 2_000_000),
    (7, 3, 200_000),
    (2, 64, 150_000),
    (10, 3000, 600),
    (100, 1, 200_000),
    (1024, 16, 1200),
    (30_000, 1, 600),
    (1_000_000, 1, 200),
)
COUPLING = Coupling(Ladder(UBU, 4).levels, 0.25, 2.0, 0.1)
OWN_GRADIENTS = (
    (1000, 1),
    (1000, 8),
    (1777, 300),
    *((d, 1) for d in (20_000, 10**5, 10**6, 2 * 10**6, 4 * 10**6)),
)


def _sample(target, chains, steps, scheme="ubu"):
    return partial(ubusweep.sample, target, 0.25, steps, chains, scheme=scheme)


def sample_seconds(target, chains, steps, scheme="ubu"):
    return best_time(_sample(target, chains, steps, scheme)) / steps


def sampling():
    """`sample`: ns for a coordinate-step of UBU, and how many times as fast as tuned JAX each scheme is."""
    rows = []
    for family in (Gaussian, Product):
        for d, chains, steps in SAMPLES:
            target = family(d=d)
            ours = [sample_seconds(target, chains, steps, scheme) for scheme in SCHEMES]
            theirs = [
                jax_steps.step_seconds(target, scheme, chains, min(steps, 20 + 10**7 // d))
                for scheme in SCHEMES
            ]
            times = (f"{seconds[0] / d / chains * 1e9:.2f}" for seconds in (ours, theirs))
            rows.append(
                [
                    family.kind,
                    *(f"{n:,}" for n in (d, chains, steps)),
                    *times,
                    *(f"{r:.1f}" for r in np.divide(theirs, ours)),
                ]
            )
    return markdown(["Target", "d", "Chains", "Steps", "ubusweep", "JAX", *SCHEMES], rows)


def others():
    """ns for a coordinate-step, with d = 1,024 and 16 chains."""
    peers = partial(jax_steps.step_seconds, scheme="ubu"), today.numpy_step_seconds, today.align_step_seconds
    rows = [
        [
            target.kind,
            *(f"{time(target, chains=16, steps=600) / 16384 * 1e9:.2f}" for time in (sample_seconds, *peers)),
        ]
        for target in (Gaussian(d=1024), Product(d=1024))
    ]
    return markdown(["Target", "ubusweep", "Tuned JAX", "Textbook NumPy", "diffrax ALIGN"], rows)


@numba.njit(fastmath=True)
def _kick_and_drift(v, x, g):
    for i in range(len(v)):
        v[i] -= 0.01 * g[i]
        x[i] += 0.25 * v[i]


def _gradient_loops(grad, x, calls, steps):
    """Those steps' gradients, on that many rows in each call: alone, and each with a kick and a drift."""
    v, moved = np.zeros_like(x), x.copy()
    rows = [x[:count] for count in calls] * steps
    states = [(moved[:count], v[:count].ravel(), moved[:count].ravel()) for count in calls] * steps

    def alone():
        for each in rows:
            grad(each)

    def followed():
        for each, velocities, positions in states:
            _kick_and_drift(velocities, positions, grad(each).ravel())

    return alone, followed


def _beside_floor(sizes, stepper, levels):
    """`levels` gives how many of them each of a step's calls takes."""
    rows = []
    for d, chains in sizes:
        steps = max(1000, 10**8 // (d * chains)) // sum(levels)
        x, built_in = np.random.default_rng(0).normal(size=(max(levels) * chains, d)) / 2, Gaussian(d=d)
        calls = [count * chains for count in levels]
        gradients = {
            "λx": partial(np.multiply, built_in.eigenvalues),
            "x + 9 tanh x": lambda x: x + 9 * np.tanh(x),
        }
        for name, grad in gradients.items():
            target = Python(d=d, factory=lambda d, grad=grad: SimpleNamespace(m=1, L=10, grad=grad, mode=0))
            steppers = [stepper(each, chains, steps) for each in (target, built_in)]
            seconds = best_times([*steppers, *_gradient_loops(grad, x, calls, steps // 4)], 5)
            ours, gaussian, alone, noiseless = np.divide(seconds, [steps, steps, steps // 4, steps // 4])
            floor = alone + gaussian
            times = (figure(seconds * 1e6) for seconds in (ours, floor, noiseless))
            rows.append([name, f"{d:,}", chains, *times, f"{ours / floor:.2f}"])
    return markdown(["Gradient", "d", "Chains", "ubusweep", "Floor", "No noise", "Ratio"], rows)


def own_gradient():
    """`sample` with a NumPy gradient: µs a step, beside the gradient alone plus the Gaussian's step."""
    return _beside_floor(OWN_GRADIENTS, _sample, levels=[1])


def _coupled(target, seeds, steps):
    streams = [bytes([seed]) * 16 for seed in range(seeds)]
    ensemble = start_chains(target, COUPLING, streams, 1, range(target.d), shares_noise(target))
    program, no_draws = ensemble.assemble(advance(COUPLING, steps)), ensemble.new_draws(0)
    return partial(ensemble.run, program, no_draws)


def own_gradient_in_studies():
    """A study's bare steps with both references, without its draws and statistics, beside their floor."""
    code, levels, *_ = assemble(COUPLING, advance(COUPLING, 1)).instructions.T
    sizes = (1000, 8), (1001, 8), (7000, 2), (20_000, 1), (10**5, 1), (3 * 10**5, 1), (10**6, 1)
    return _beside_floor(sizes, _coupled, levels[code == GRADIENT].tolist())


@contextmanager
def whole_run(target, d, h, scheme="ubu", **run):
    """`ubusweep run` on a new store, with start-up and with default settings but for `run`."""
    with tempfile.TemporaryDirectory() as folder:
        file, store = Path(folder, "study.toml"), Path(folder, "out.zarr")
        tables = {"target": target, "grid": {"d": d, "h": h}, "dynamics": {"schemes": [scheme]}, "run": run}
        lines = (
            [f"[{name}]", *(f"{key} = {json.dumps(value)}" for key, value in keys.items())]
            for name, keys in tables.items()
        )
        file.write_text("\n".join(line for table in lines for line in table))
        gradients = ubusweep.plan(file).gradient_evaluations  # it also leaves the kernels compiled
        done = command("run", file, "--store", store, "--workers", 1, "--json")
        built = ubusweep.load_study(file).build_target(d[0])
        yield SimpleNamespace(**done._asdict(), study=file, store=store, gradients=gradients, target=built)


def _blas_peak():
    matrix = np.ones((2048, 2048))
    other = matrix.copy()
    return 2 * 2048**3 / best_time(lambda: matrix @ other)


def _multiplications(target):
    """In the matrix products of one gradient, as ubusweep does them."""
    if target.kind == "multinomial":
        return 2 * target.predictors.size * (target.dataset.classes - 1)
    return 4 * target.d**2 * (target.kind in ("ridge", "network"))


def _jax_gradient_seconds(run, scheme="ubu"):
    """Of the eight seeds' chains, alone and with two references beside them."""
    steps = max(20, int(0.05 * run.gradients / run.seconds / 8))
    return [jax_steps.step_seconds(run.target, scheme, chains, steps) / chains for chains in (8, 24)]


def runs():
    """A whole `run`: µs of wall time for each gradient of its chains' steps, beside a bare JAX step."""
    digits, peak, rows = {"kind": "multinomial", "data": "digits"}, _blas_peak(), []
    for keys, d, h in (
        ({"kind": "gaussian"}, 300, [0.004, 0.002]),
        ({"kind": "gaussian"}, 40_000, [0.5, 0.25, 0.125]),
        ({"kind": "product"}, 300, [0.004, 0.002]),
        ({"kind": "product"}, 40_000, [0.5, 0.25, 0.125]),
        ({"kind": "ridge"}, 24, [0.004, 0.002]),
        ({"kind": "ridge"}, 200, [0.04, 0.02]),
        ({"kind": "ridge"}, 1000, [0.25]),
        ({"kind": "ridge"}, 2500, [0.5]),
        ({"kind": "network"}, 48, [0.01, 0.005]),
        ({"kind": "network"}, 600, [0.25, 0.125]),
        ({"kind": "network"}, 2000, [0.5]),
        (digits, 40, [0.25, 0.125]),
        (digits, 300, [0.25]),
        ({"kind": "rough"}, 24, [0.01, 0.005]),
        ({"kind": "rough"}, 96, [0.1]),
    ):
        with whole_run(keys, [d], h) as run:
            ours, target = run.seconds / run.gradients, run.target
        theirs = _jax_gradient_seconds(run)
        share = f"{2 * _multiplications(target) / ours / peak:.0%}" if _multiplications(target) else ""
        rows.append(
            [
                target.kind,
                f"{d:,}",
                f"{run.seconds:.0f}",
                figure(ours * 1e6),
                *(figure(seconds * 1e6) for seconds in theirs),
                f"{min(theirs) / ours:.2f}",
                share,
            ]
        )
    header = [
        "Target",
        "d",
        "Seconds",
        "ubusweep",
        "JAX, 8 chains",
        "JAX, 24",
        "Times as fast",
        f"Of BLAS's {peak / 1e9:.0f} GFLOP/s",
    ]
    return markdown(header, rows)


def runs_by_scheme():
    """A whole `run` at d = 10,000: ns for a coordinate of a gradient, and times as fast as its JAX step."""
    d, rows = 10_000, []
    for scheme in SCHEMES:
        rows.append([scheme])
        for kind in ("gaussian", "product"):
            with whole_run({"kind": kind}, [d], [0.25, 0.125], scheme) as run:
                ours = run.seconds / run.gradients
            theirs = min(_jax_gradient_seconds(run, scheme))
            rows[-1] += [f"{ours / d * 1e9:.2f}", f"{theirs / d * 1e9:.2f}", f"{theirs / ours:.1f}"]
    return markdown(["Scheme", "gaussian", "JAX", "Times as fast", "product", "JAX", "Times as fast"], rows)


def studies():
    """A whole study, beside the same estimator in plain JAX. Time to an error bar is time × se²."""
    rows, steps = [], [0.5, 0.25, 0.125]
    for target in (Gaussian(d=5000), Product(d=5000)):
        with whole_run({"kind": target.kind}, [target.d], steps) as run:
            ours = np.array([(row["w2"], row["w2_se"]) for row in json.loads(run.output)["results"][2::-1]])
        start = time.perf_counter()
        theirs = np.array([jax_estimator.estimate(target, h, 1 / (1 - 0.9**0.5)) for h in steps])
        seconds = time.perf_counter() - start
        errors = (f"{np.sqrt(np.mean((se / w2) ** 2)):.3%}" for w2, se in (ours.T, theirs.T))
        agreement = f"{abs(theirs[:, 0] / ours[:, 0] - 1).max():.2%}"
        rows.append(
            [
                target.kind,
                f"{run.seconds:.1f}",
                f"{seconds:.0f}",
                *errors,
                agreement,
                f"{seconds / run.seconds:.1f}",
            ]
        )
    return markdown(
        ["Target", "ubusweep, s", "JAX, s", "se, ubusweep", "se, JAX", "Largest difference", "Times as fast"],
        rows,
    )


def trajectories():
    """`reduce --from-trajectories`, beside reading the same arrays with Zarr."""
    rows = []
    for kind in ("gaussian", "product"):
        with whole_run({"kind": kind}, [40_000], [0.5], keep="all") as run:
            arrays = [
                zarr.open_array(run.store / "trajectories/d40000" / name) for name in ("x", "v", "reference")
            ]
            start = time.perf_counter()
            for array in arrays:
                for block in np.ndindex(array.cdata_shape):
                    array.blocks[block]
            reading = time.perf_counter() - start
            done = command("reduce", run.store, "--from-trajectories", "--workers", 1)
            sizes = sum(array.nbytes for array in arrays), max(done.driver_bytes, done.worker_bytes)
        rows.append(
            [
                kind,
                *(f"{size / 1e9:.2g}" for size in sizes),
                f"{done.seconds:.1f}",
                f"{reading:.1f}",
                f"{done.seconds / reading:.2f}",
            ]
        )
    return markdown(["Target", "Store, GB", "Peak memory, GB", "ubusweep, s", "Zarr, s", "Ratio"], rows)


def start_up():
    """Seconds of wall time for the commands on workflows/gaussian.toml, with the kernels compiled."""
    with whole_run({"kind": "gaussian"}, [64, 256, 1024], [0.5, 0.25, 0.125]) as run:
        lines = {"--help": [], "status": [run.store], "plan": [run.study], "reduce": [run.store]}
        times = {name: command(name, *arguments).seconds for name, arguments in lines.items()} | {
            "run": run.seconds
        }
    return markdown([f"`{name}`" for name in times], [[f"{seconds:.1f}" for seconds in times.values()]])


if __name__ == "__main__":
    tables = (
        sampling,
        others,
        own_gradient,
        own_gradient_in_studies,
        runs,
        runs_by_scheme,
        studies,
        trajectories,
        start_up,
    )
    sections = {table.__name__: table for table in tables}
    print(f"Processor: {processor()}")
    for name in sys.argv[1:] or sections:
        print(f"\n{sections[name].__doc__}\n\n{sections[name]()}", flush=True)
