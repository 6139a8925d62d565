"""What the paper says about a study, before any of it is run: as data, and as text."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import cache
from itertools import product
from typing import Any

from rich.table import Table

from ubusweep import theory
from ubusweep.report.terminal import MAX_ROWS, number, show, table
from ubusweep.study.resolve import resolve
from ubusweep.study.spec import Study
from ubusweep.targets import Constant, Gaussian, Target
from ubusweep.theory.checks import require_positive

Row = dict[str, Any]

DEFAULT_EPSILON = 0.01
_SAMPLING_SLACK = 0.02  # the share by which a sampled value may overstep through its own error
_TITLES = {
    "constants": "Constants of Assumptions 1, 2 and 6",
    "contraction": "Contraction (9)",
    "largest_steps": "The largest h that contracts, and for which R_h > 0",
    "theorem_11": "Theorem 11",
    "bounds": "Theorem 10's bound on the bias",
    "plans": "The fewest steps that bring Theorem 10's bound to ε",
}
_FORMS_LEGEND = (
    "R_h has C0·h² as printed in the paper, and C0²·h² when squared, which is what Young's inequality gives.",
    "Only the squared form with proved constants is certified.",
)
# Most families have the same m, L and c at every d.
_contraction_rate = cache(theory.contraction_rate)
_largest_contracting_step = cache(theory.largest_contracting_step)
_largest_bounded_step = cache(theory.largest_bounded_step)


class _Member:
    """One d of the study's family. Each table has a method of its name, which gives this d's rows."""

    def __init__(self, study: Study, d: int, epsilons: Sequence[float]) -> None:
        self._study, self.d, self._epsilons = study, d, epsilons
        target = study.build_target(d)
        problem = resolve(study, target)
        self.sampled = _sample_if_needed(target)
        self.known = theory.target_constants(target, self.sampled)
        self._eigenvalues = target.eigenvalues if isinstance(target, Gaussian) else None
        self._dynamics = {"gamma": problem.gamma, "c": problem.c}
        self._setting: Row = {name: self.known[name].value for name in ("m", "L")} | self._dynamics
        self._target: Row = self._setting | {"d": d, "L1s": self.known["L1s"].value}
        self._target["proved"] = self._proved("m", "L", "L1s")
        self._offset = abs(problem.start) * math.sqrt(2 * d)

    def _proved(self, *names: str) -> bool:
        return all(self.known[name].basis == "proved" for name in names)

    def constants(self) -> Iterator[Row]:
        row: Row = {}
        for name, (value, basis) in self.known.items():
            row |= {name: value, f"{name}_basis": basis}
        yield row | {"c": self._dynamics["c"]}

    def contraction(self) -> Iterator[Row]:
        for scheme, h in product(self._study.dynamics.schemes, self._study.grid.h):
            found = _contraction_rate(scheme, h=h, **self._setting)
            proved = found.proved and self._proved("m", "L")
            yield {"scheme": scheme, "h": h, "rho": found.rho, "r": found.r, "proved": proved}

    def largest_steps(self) -> Iterator[Row]:
        for scheme in self._study.dynamics.schemes:
            row = {"scheme": scheme, "contracting": _largest_contracting_step(scheme, **self._setting)}
            for form in theory.FORMS:
                limit = _largest_bounded_step(scheme=scheme, form=form, **self._setting)
                row |= {form: limit.h, f"{form}_failure": limit.failure}
            yield row

    def theorem_11(self) -> Iterator[Row]:
        constants = theory.bias_bound(h=1, **self._target).constants  # the same for every h up to 2
        if not math.isnan(constants.C0):
            yield asdict(constants)

    def bounds(self) -> Iterator[Row]:
        for scheme, h in product(self._study.dynamics.schemes, self._study.grid.h):
            row: Row = {"scheme": scheme, "h": h, "exact": math.nan}
            if self._eigenvalues is not None:
                row["exact"] = theory.exact_bias(scheme, self._eigenvalues, h, **self._dynamics)["P"]
            for form in theory.FORMS:
                bound = theory.bias_bound(h=h, scheme=scheme, form=form, **self._target)
                row |= {f"R_h_{form}": bound.R_h, form: bound.stationary, f"{form}_failure": bound.failure}
            yield row | {"certified": bound.certified}

    def plans(self) -> Iterator[Row]:
        m, c = self._setting["m"], self._setting["c"]
        start = theory.initial_distance_from_mode(self.d, m, c) + self._offset if m > 0 else None
        for epsilon, form in product(self._epsilons, theory.FORMS):
            plan = theory.steps_to_accuracy(
                epsilon=epsilon, initial_distance=start, form=form, **self._target
            )
            yield {"epsilon": epsilon, "form": form, **asdict(plan)}

    def contradictions(self) -> Iterator[str]:
        for name, (value, basis) in self.known.items():
            if basis == "stated" and self.sampled:
                found = self.sampled[name].value
                excess, scale = (value - found, abs(value)) if name == "m" else (found - value, value)
                if excess > _SAMPLING_SLACK * scale:
                    yield f"the model states {name} = {value:.4g}, but {found:.4g} was found at d = {self.d}"


def _sample_if_needed(target: Target) -> Mapping[str, Constant] | None:
    """Stated constants are sampled too, to check them."""
    known = target.constants
    proved = "L1s" in known and all(constant.basis == "proved" for constant in known.values())
    return None if proved else theory.sampled_constants(target)


def _growth(found: Mapping[int, Constant]) -> Row:
    """How L1s grows with d, and what that says of Assumption 6."""
    row: Row = {"exponent": math.nan, "low": math.nan, "high": math.nan}
    row["basis"] = " and ".join(sorted({constant.basis for constant in found.values()}))
    values = [constant.value for constant in found.values()]
    if len(values) > 1 and len(set(values)) == 1:
        return row | {"exponent": 0.0, "low": 0.0, "high": 0.0, "finding": "it is the same at every d"}
    if len(values) < 3:
        return row | {"finding": "an exponent needs at least three values of d"}
    growth = theory.power_law(list(found), values)
    if math.isnan(growth.exponent):
        return row | {"finding": "it is 0 at some d, so it has no exponent"}
    finding = "it grows, so Theorem 11 gives more than √d" if growth.low > 0 else "no growth is seen"
    return row | {"exponent": growth.exponent, "low": growth.low, "high": growth.high, "finding": finding}


def theory_data(study: Study, epsilons: Sequence[float] = ()) -> dict[str, Any]:
    """A list of rows for each table, with `growth` and `warnings`. By default ε is the study's, or 0.01."""
    epsilons = sorted(set(epsilons or study.measure.epsilon or [DEFAULT_EPSILON]))
    for epsilon in epsilons:
        require_positive(epsilon=epsilon)
    data: dict[str, Any] = {name: [] for name in (*_TITLES, "warnings")}
    L1s = {}
    for d in study.grid.d:
        member = _Member(study, d, epsilons)
        for name in _TITLES:
            data[name] += [{"d": d} | row for row in getattr(member, name)()]
        data["warnings"] += member.contradictions()
        # A stated L1s would only give back what its author believes.
        L1s[d] = (member.sampled or member.known)["L1s"]
    return data | {"growth": _growth(L1s)}


def _cells(row: Row) -> dict[str, str]:
    """A row as text, with each basis beside its value and one column for what fails."""
    cells: dict[str, str] = {}
    for name, value in row.items():
        if name.endswith("_basis"):
            cells[name.removesuffix("_basis")] += f" ({value})"
        elif isinstance(value, bool):
            cells[name] = "yes" if value else "no"
        elif not name.endswith("failure"):
            cells[name] = number(value, 9 if name == "rho" else 4)
    failures = [value for name, value in row.items() if name.endswith("failure")]
    return cells | ({"does not apply": next(filter(None, failures), "")} if failures else {})


def _table(rows: Sequence[Row]) -> Table | str:
    by_d: dict[int, list[dict[str, str]]] = {}
    for row in rows:
        by_d.setdefault(row["d"], []).append(_cells(row | {"d": "all"}))
    first, *others = by_d.values()
    lines = first if others and all(other == first for other in others) else list(map(_cells, rows))
    if len(lines) > MAX_ROWS:
        return f"{len(lines):,} rows, too many to list here: use --json."
    header = [name for name in lines[0] if any(line[name] not in ("", "-") for line in lines)]
    return table("", header, ([line[name] for name in header] for line in lines))


def show_theory(data: Mapping[str, Any]) -> None:
    growth = data["growth"]
    fit = "d^{exponent:.2f} [{low:.2f}, {high:.2f}]: ".format(**growth) if abs(growth["high"]) > 0 else ""
    after = {
        "constants": [
            f"L1s against d ({growth['basis']}): {fit}{growth['finding']}.",
            *(f"Warning: {warning}." for warning in data["warnings"]),
        ]
    }
    for name, title in _TITLES.items():
        if data[name]:
            show(title, _table(data[name]), *after.get(name, ()), "")
    show(*_FORMS_LEGEND)
    if any("sampled" in row.values() for row in data["constants"]):
        show("Sampled constants understate the true ones, so what follows from them is a guide, not a bound.")
