"""From results to exponents and local slopes."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from ubusweep.estimators.scaling import Measured, fit_exponent, local_slopes
from ubusweep.measurements import KINDS
from ubusweep.measurements.base import Measurement
from ubusweep.metrics import Array

# One for each field of an `Exponent`, with # for the axis.
_FIT_NAMES = "exponent_# exponent_#_lo exponent_#_hi exponent_#_se misfit_# points_# note_#"


def _measured(results: xr.Dataset, kind: type[Measurement], quantity: str) -> Iterator[Array]:
    """The fields of a `Measured`, each over the scheme, the metric and the kind's axes."""
    value = results[quantity]
    fields = value, results.get(f"{quantity}_se", 0.0), results.n_seeds, kind.systematic(results, quantity)
    for field in map(xr.DataArray, fields):
        least = field.min(set(field.dims) - set(value.dims), skipna=False)
        yield least.broadcast_like(value).transpose("scheme", "metric", *kind.axes).values


def fit_results(results: xr.Dataset, kind_name: str) -> dict[str, xr.Dataset]:
    """The groups `fits` and `slopes` for any selection of the results."""
    kind = KINDS[kind_name]
    labels = {"scheme": results.scheme.values, "metric": results.metric.values}
    labels["quantity"] = np.array(kind.quantities)
    fits = xr.Dataset(coords=labels)
    slopes = xr.Dataset(coords=labels | {axis: results[axis].values for axis in kind.axes})
    # (field, scheme, metric, quantity, first axis, second axis)
    measured = np.stack([list(_measured(results, kind, quantity)) for quantity in kind.quantities], 3)
    shape = measured.shape[1:4]
    for (other, axis), data in ((kind.axes[::-1], measured.swapaxes(4, 5)), (kind.axes, measured)):
        along = results[axis].values
        exponents = [fit_exponent(axis, along, Measured(*data[:, *index])) for index in np.ndindex(shape)]
        names = _FIT_NAMES.replace("#", axis).split()
        for name, column in zip(names, zip(*exponents, strict=True), strict=True):
            fits[name] = tuple(labels), np.reshape(column, shape)
        slope, se = local_slopes(along, Measured(*data))
        slopes[f"slope_{axis}"] = (*labels, other, axis), slope
        slopes[f"slope_{axis}_se"] = (*labels, other, axis), se
    return {"fits": fits, "slopes": slopes.transpose(*labels, *kind.axes)}
