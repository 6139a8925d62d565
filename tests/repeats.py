"""Independent repeats of a default study, and how its intervals fare against the truth."""

from types import SimpleNamespace

import numpy as np
import xarray as xr

from in_memory import InMemory
from models import python_target
from oracles.product_density import product_bias
from ubusweep import theory
from ubusweep.fitting import fit_results


def _diagonal(d):
    eigenvalues = np.linspace(1, 4, d)
    return SimpleNamespace(m=1, L=4, grad=lambda x: eigenvalues * x)


TARGETS = {
    "gaussian": {"kind": "gaussian", "L": 4},
    "product": {"kind": "product", "L": 4, "shift": 1},
    "gradient only": python_target(_diagonal),
}


def _truth(target, scheme, d, h):
    if target == "product":
        return {metric: np.sqrt(d) * bias for metric, bias in product_bias(scheme, h, 1, 4, 1, 1).items()}
    return theory.exact_bias(scheme, np.linspace(1, 4, d), h, 2, 0.25)


def _one_repeat(points, seeds, coordinates):
    found = [[point.estimate(seeds) for point in row] for row in points]
    variables = {
        name: (
            tuple(coordinates),
            [[[[one[metric][name] for one in row] for row in found] for metric in "Px"]],
        )
        for name in points[0][0].measurement.variables
    }
    return xr.Dataset(variables | {"n_seeds": len(seeds)}, coordinates)


def _worst(value, low, high, truth):
    """Of all values with a truth above 0: the least share covered, and the largest mean width as a multiple
    of the narrowest interval about the estimate that would cover 90% of the time."""
    covered = ((low <= truth) & (truth <= high)).mean("repeat")
    needed = 2 * abs(value - truth).quantile(0.9, "repeat")
    return float(covered.where(truth > 0).min()), float(
        ((high - low).mean("repeat") / needed).where(truth > 0).max()
    )


def coverage(target, scheme, dimensions, steps, repeats):
    steps = sorted(steps)
    coordinates = {"scheme": [scheme], "metric": ["P", "x"], "d": list(dimensions), "h": steps}
    points = [[InMemory(TARGETS[target], d, h, scheme) for h in steps] for d in dimensions]
    exact = [[[[_truth(target, scheme, d, h)[metric] for h in steps] for d in dimensions] for metric in "Px"]]
    runs = [_one_repeat(points, range(8 * n, 8 * n + 8), coordinates) for n in range(repeats)]
    runs = [run.assign(w2_exact=(tuple(coordinates), exact)) for run in runs]
    results, fits = (
        xr.concat(runs, "repeat"),
        xr.concat([fit_results(run, "bias")["fits"] for run in runs], "repeat"),
    )
    found = {"w2": _worst(results.w2, results.w2_lo, results.w2_hi, results.w2_exact.isel(repeat=0))}
    measured, truth = fits.sel(quantity="w2"), fits.sel(quantity="w2_exact").isel(repeat=0)
    for name in ("exponent_d", "exponent_h"):
        found[name] = _worst(measured[name], measured[f"{name}_lo"], measured[f"{name}_hi"], truth[name])
    margin = 2 * measured.exponent_h_se
    sampling = measured.exponent_h - margin, measured.exponent_h + margin
    return found | {"exponent_h ± 2 se": _worst(measured.exponent_h, *sampling, truth.exponent_h)}
