"""A part of a store's results, and the exponents fitted to that part."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np
import xarray as xr
from scipy.special import stdtrit

from ubusweep import opening
from ubusweep.errors import InputError
from ubusweep.fitting import fit_results
from ubusweep.measurements import KINDS
from ubusweep.quantities import Kind, kind_of, with_interval
from ubusweep.records import suggestion
from ubusweep.store.root import PathLike, is_url
from ubusweep.summary import StoreTree, listed

Source = xr.DataTree | PathLike
"""An opened store, or its path or URL."""

_SAME_VALUE = 6e-4  # so that a value may be copied from a table that shows four digits


def as_tree(source: Source) -> xr.DataTree:
    tree = opening.open(source) if isinstance(source, str | os.PathLike) else source
    if not isinstance(tree, xr.DataTree) or "ubusweep_format" not in tree.attrs:
        raise InputError(
            f"give a store's path or the whole tree that it opens as, not this {type(tree).__name__}"
        )
    return tree


def store_name(tree: xr.DataTree) -> str:
    """The last part of its path. The rest of a URL may hold a password."""
    path = str(tree.encoding.get("source", "store"))
    return re.split(r"[/\\@]", (path.partition("?")[0] if is_url(path) else path).rstrip("/\\"))[-1]


def positions(axis: str, values: Any, wanted: Any) -> list[int]:
    """Where a value, a list of them, or those in a range (low, high) lie along an axis."""
    numeric = values.dtype.kind in "if"
    if isinstance(wanted, slice):
        wanted = wanted.start, wanted.stop
    if numeric and isinstance(wanted, tuple):
        if len(wanted) != 2 or not all(end is None or isinstance(end, Real) for end in wanted):
            raise InputError(f"a range of {axis} is (low, high), not {wanted}; give values as a list")
        low, high = -np.inf if wanted[0] is None else wanted[0], np.inf if wanted[1] is None else wanted[1]
        low, high = sorted((low, high))
        found = np.flatnonzero((values >= low * (1 - 1e-11)) & (values <= high * (1 + 1e-11))).tolist()
    else:
        found = sorted({_position(axis, values, value) for value in np.ravel(wanted).tolist()})
    if not found:
        raise InputError(f"no {axis} lies in {wanted}; the store has {listed(values)}")
    return found


def _position(axis: str, values: Any, value: Any) -> int:
    if values.dtype.kind == "f" and isinstance(value, Real):
        gaps = abs(value / values - 1)
        matches = (gaps == gaps.min()) & (gaps < _SAME_VALUE)
    else:
        matches = np.array([str(known).lower() == str(value).lower() or known == value for known in values])
    if not matches.any():
        raise InputError(f"there is no {axis} = {value!r}; the store has {listed(values)}")
    return int(matches.argmax())


@dataclass(frozen=True)
class Selection:
    tree: xr.DataTree
    results: xr.Dataset

    @classmethod
    def of(cls, source: Source, **ranges: Any) -> Self:
        tree = as_tree(source)
        if "results" not in tree:
            raise InputError(f"{store_name(tree)} has no results yet: run `ubusweep reduce` where it lies")
        results = tree["results"].to_dataset()
        if lost := [axis for axis in ("scheme", "metric", "d", "h") if axis not in results.dims]:
            raise InputError(f"the tree has lost its {lost[0]} axis: give {lost[0]}= here, in place of sel")
        return cls(tree, results).narrow(**ranges)

    @property
    def study(self) -> dict[str, Any]:
        return dict(self.tree.attrs["study"])

    @property
    def kind_name(self) -> str:
        return str(self.study["measure"]["kind"])

    @property
    def kind(self) -> Kind:
        return kind_of(self.study)

    def values(self, axis: str) -> list[Any]:
        return list(self.results[axis].values.tolist())

    def narrow(self, **ranges: Any) -> Self:
        axes = [axis for axis in ("scheme", "metric", "d", "h", "epsilon") if axis in self.results.dims]
        if unknown := [name for name in ranges if name not in axes]:
            raise InputError(f"these results have no axis {unknown[0]!r}; {suggestion(unknown[0], axes)}")
        chosen = {
            axis: positions(axis, self.results[axis].values, wanted)
            for axis, wanted in ranges.items()
            if wanted is not None
        }
        results = self.results.isel(chosen)
        if "h" in chosen and "epsilon" in axes:  # the fewest gradients are those over the steps that remain
            study = self.study | {"measure": {"epsilon": results.epsilon.values.tolist()}}
            results = KINDS[self.kind_name].complete(results.drop_dims("epsilon"), study)
        return replace(self, results=results)

    def require_kind(self, purpose: str, *kinds: str) -> None:
        if self.kind_name not in kinds:
            raise InputError(f"{purpose} needs a {' or '.join(kinds)} study, not a {self.kind_name} study")

    @cached_property
    def groups(self) -> dict[str, xr.Dataset]:
        return {"results": self.results, **fit_results(self.results, self.kind_name)}

    def exponent(self, quantity: str, axis: str, scheme: str, metric: str) -> tuple[float, float, float]:
        """The fitted value and its 95% interval."""
        fit = self.groups["fits"].sel(quantity=quantity, scheme=scheme, metric=metric)
        value, low, high = (float(fit[name]) for name in with_interval(f"exponent_{axis}"))
        return value, low, high

    def interval(self, quantity: str) -> tuple[xr.DataArray, xr.DataArray]:
        """The ends of each value's 95% interval. Where there is no value, the upper one may be a limit."""
        results, value = self.results, self.results[quantity]
        if f"{quantity}_hi" in results:
            return results[f"{quantity}_lo"], results[f"{quantity}_hi"]
        margin = KINDS[self.kind_name].systematic(results, quantity) if quantity in self.kind.shown else 0.0
        if f"{quantity}_se" in results:
            margin = margin + results[f"{quantity}_se"] * self.student(value.dims)
        high = (value + margin).where(value.notnull(), results.get(f"{quantity}_upper", np.nan))
        return value - margin, high

    def student(self, dimensions: Iterable[Any]) -> xr.DataArray:
        """How many standard errors a 95% interval reaches to each side."""
        seeds = self.results.n_seeds.where(self.results.n_seeds > 1)
        return xr.DataArray(stdtrit(seeds.min(set(seeds.dims) - set(dimensions)) - 1, 0.975))

    def fitted(self, quantity: str) -> xr.DataArray:
        """Which values enter a fit."""
        return (self.results[quantity] > 0) & xr.DataArray(np.isfinite(self.interval(quantity)[1]))


def named_selections(sources: Mapping[str, Source] | Iterable[Source], **ranges: Any) -> dict[str, Selection]:
    """Stores of one kind of study, under the given names or else their own."""
    if isinstance(sources, xr.DataTree | str | os.PathLike):
        raise InputError("give the stores to compare as a list, or as a dict from names to stores")
    if not isinstance(sources, Mapping):
        trees = list(map(as_tree, sources))
        sources = {store_name(tree): tree for tree in trees}
        if len(sources) < len(trees):
            raise InputError("two of the stores have one name: give a dict from names to stores")
    selections = {str(name): Selection.of(source, **ranges) for name, source in sources.items()}
    if len(kinds := {selection.kind_name for selection in selections.values()}) != 1:
        raise InputError(f"the stores must hold one kind of study, not {sorted(kinds)}")
    return selections


def refit(source: Source, **ranges: Any) -> xr.DataTree:
    """The tree with part of its results, and the exponents and slopes of that part. The store is unchanged.

    Each of `scheme`, `metric`, `d`, `h` and `epsilon` may be a value or a list of them. The last three may
    also be a range (low, high), which holds its ends; None leaves an end open.
    """
    selection = Selection.of(source, **ranges)
    tree = selection.tree
    children = {**tree.children, **{name: xr.DataTree(group) for name, group in selection.groups.items()}}
    return StoreTree.of(xr.DataTree(tree.to_dataset(), children), tree.encoding.get("source", "store"))
