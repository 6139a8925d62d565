"""A study: the tables of a study file, as validated records."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, field_validator, model_validator

from ubusweep.errors import InputError
from ubusweep.records import Count, NonNegative, Positive, Real, Record, Whole
from ubusweep.schemes import parse_scheme
from ubusweep.study.cells import Point, canonical_step
from ubusweep.targets import Python, Target, target_class

MAX_CELLS = 10**7
MAX_SEEDS = 10**5
MAX_REFINE = 64


class Span(Record):
    """`count` values from `first` to `last`, in equal ratios."""

    section = "[grid]"
    first: Positive
    last: Positive
    count: Annotated[Count, Field(le=10**4)]


def _as_list(value: Any) -> Any:
    if isinstance(value, Mapping):
        span = Span(**value)
        return np.geomspace(span.first, span.last, span.count).tolist()
    return np.array(value, ndmin=1).tolist() if np.isscalar(value) or isinstance(value, np.ndarray) else value


def _distinct(values: Iterable[Any]) -> tuple[Any, ...]:
    if not (kept := tuple(dict.fromkeys(values))):
        raise ValueError("must not be empty")
    return kept


Listed = BeforeValidator(_as_list)


class Grid(Record):
    section = "[grid]"
    d: tuple[Count, ...]
    h: Annotated[tuple[Positive, ...], Listed]
    seeds: tuple[Whole, ...] = tuple(range(8))

    @field_validator("d", mode="before")
    @classmethod
    def _whole_dimensions(cls, value: Any) -> Any:
        return [round(d) for d in _as_list(value)] if isinstance(value, Mapping) else _as_list(value)

    @field_validator("seeds", mode="before")
    @classmethod
    def _count_or_list(cls, value: Any) -> Any:
        if not np.isscalar(value):
            return _as_list(value)
        if isinstance(value, bool) or not isinstance(value, int | np.integer) or not 1 <= value <= MAX_SEEDS:
            raise ValueError(f"must be a list, or a count from 1 to {MAX_SEEDS:,}, not {value!r}")
        return range(value)

    @field_validator("d", "h", "seeds")
    @classmethod
    def _ascending(cls, values: tuple[Any, ...]) -> tuple[Any, ...]:
        return _distinct(sorted(canonical_step(item) if isinstance(item, float) else item for item in values))


class Dynamics(Record):
    section = "[dynamics]"
    schemes: Annotated[tuple[str, ...], Listed] = ("ubu",)
    gamma: Positive = 2.0
    c: Positive | None = None

    @field_validator("schemes")
    @classmethod
    def _valid_words(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return _distinct(parse_scheme(name).name for name in names)


class Run(Record):
    section = "[run]"
    time: Positive | None = None
    burn_in: NonNegative | None = None
    chains: Annotated[Count, Field(le=10**6)] = 1
    refine: Whole = 4
    keep: int | Literal["all"] | None = None
    precision: Annotated[Positive, Field(lt=1)] | None = None
    max_seeds: Annotated[Count, Field(le=MAX_SEEDS)] = 256

    @field_validator("refine")
    @classmethod
    def _even(cls, refine: int) -> int:
        if refine % 2 or refine > MAX_REFINE:
            raise ValueError(f"must be 0 or an even number up to {MAX_REFINE}, not {refine}")
        return refine

    @field_validator("keep", mode="before")
    @classmethod
    def _count_or_all(cls, keep: Any) -> Any:
        if isinstance(keep, str) and keep.lower() == "all":
            return "all"
        if keep is not None and (
            isinstance(keep, bool) or not isinstance(keep, int | np.integer) or keep < 0
        ):
            raise ValueError(f'must be a whole number or "all", not {keep!r}')
        return keep


class Measure(Record):
    """What is measured. A `convergence` study starts at rest, `start` from the mode in every coordinate."""

    section = "[measure]"
    kind: Literal["bias", "local_error", "convergence"] = "bias"
    epsilon: Annotated[tuple[Positive, ...], Listed] = ()
    start: Real = 0.0

    @model_validator(mode="after")
    def _keys_fit_kind(self) -> Self:
        if self.kind == "convergence" and not self.epsilon:
            raise ValueError("epsilon is required for a convergence study")
        if self.kind != "convergence" and (self.epsilon or self.start):
            raise ValueError('epsilon and start need kind = "convergence"')
        return self


class Study(Record):
    """The same tables as a study file, each given as a dict."""

    target: dict[str, Any]
    grid: Grid
    dynamics: Dynamics = Field(default_factory=Dynamics)
    run: Run = Field(default_factory=Run)
    measure: Measure = Field(default_factory=Measure)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        seeds = max(len(self.grid.seeds), self.run.max_seeds if self.run.precision else 0)
        cells = len(self.dynamics.schemes) * len(self.grid.d) * len(self.grid.h) * seeds
        if cells > MAX_CELLS:
            raise ValueError(f"the study has {cells:,} cells, past the limit of {MAX_CELLS:,}")
        if self.run.precision and (self.measure.kind != "bias" or not self.run.refine):
            raise ValueError("[run] precision needs a bias study with reference chains")
        if self.measure.kind == "local_error" and not self.run.refine:
            raise ValueError("[run] refine = 0 leaves no reference to measure the local error against")
        if "d" in self.target:
            raise ValueError("[target] d belongs in [grid]")
        # Kept as checked, so that a user's file is read once and travels with the study.
        first = self.build_target(self.grid.d[0])
        self.target.update(
            {key: getattr(first, key) for key in first.model_fields_set - {"d"}}, kind=first.kind
        )
        if self.measure.kind == "convergence" and not self.run.refine and first.kind != "gaussian":
            raise ValueError("[run] refine = 0 leaves no reference to measure the distance against")
        for d in self.grid.d[1:]:
            self.build_target(d)
        return self

    @property
    def runs_user_code(self) -> bool:
        return bool(self.target["kind"] == Python.kind)

    def build_target(self, d: int) -> Target:
        keys = dict(self.target)
        if "kind" not in keys:
            raise InputError("[target] kind is required")
        return target_class(keys.pop("kind"))(d=d, **keys)

    def points(self) -> Iterator[Point]:
        return map(Point._make, product(self.dynamics.schemes, self.grid.d, self.grid.h))

    def describe(self) -> dict[str, Any]:
        """The study as JSON, with every default filled in."""
        tables = self.model_dump(mode="json", exclude={"target"})
        return {"target": self.build_target(self.grid.d[0]).identity(), **tables}
