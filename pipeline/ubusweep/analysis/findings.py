"""What a study found, in plain words."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import pandas as pd

from ubusweep.analysis.agreement import Agreement, agreements
from ubusweep.analysis.selection import Selection, Source
from ubusweep.quantities import NOT_CONVEX, QUANTITIES, SYMBOLS, UNFINISHED, interval_text

METRIC_WORDS = {"P": "in the paper's norm P", "x": "in the positions alone"}
_LEVEL_WITHIN = 1.1
_OUTCOMES = {
    "agrees": "agrees with the expected {0.expected:g} to within {0.tolerance:g}",
    "better": "is better than the expected {0.expected:g}",
    "worse": "is worse than the expected {0.expected:g}",
    "inconclusive": "may or may not be within {0.tolerance:g} of the expected {0.expected:g}",
}
At = dict[str, str]
"""A scheme and a metric."""


class Finding(NamedTuple):
    metric: str
    headline: str
    details: list[str]


def _end(found: Agreement) -> str:
    return f"{'largest' if found.axis == 'd' else 'smallest'} {SYMBOLS[found.axis]}"


def _outcome(found: Agreement) -> str:
    symbol = SYMBOLS[found.axis]
    if found.verdict == "undetermined":
        return f"has no exponent in {symbol}, because {found.note}"
    fit = f"{interval_text(found.exponent, found.exponent_lo, found.exponent_hi)} in {symbol}"
    near = math.isclose(found.exponent, found.expected, abs_tol=found.tolerance)
    if found.slope != found.exponent and near == (found.verdict in ("better", "worse")):  # else it misleads
        fit += f" over the whole grid, but {found.slope:.3f} at the {_end(found)}"
    return f"has exponent {fit}, which {_OUTCOMES[found.verdict].format(found)}"


def _reasoning(found: Agreement) -> Iterator[str]:
    symbol, expected = SYMBOLS[found.axis], f"{found.expected:g}"
    limit = "large d" if found.axis == "d" else f"small {symbol}"
    if found.slope != found.exponent:
        slope = interval_text(found.slope, found.slope_lo, found.slope_hi)
        span = f"from {found.first:.7g} to {found.last:.7g}"
        yield f"At the {_end(found)} resolved, {span}, the slope is {slope}."
    if found.verdict == "agrees" and not found.exponent_lo <= found.expected <= found.exponent_hi:
        yield f"The fit's interval leaves out {expected}: it describes this grid, and {expected} is a limit."
    if found.verdict == "better":
        yield "Theory bounds the error from above, so this does not contradict it."
    if found.verdict == "worse":
        yield f"Either the grid has not reached the limit of {limit}, or the theory's assumptions fail here."
    if found.note:
        yield f"{found.note[0].upper()}{found.note[1:]}."


def _exponents(selection: Selection, quantity: str, at: At) -> str:
    fits = {SYMBOLS[axis]: selection.exponent(quantity, axis, **at) for axis in selection.kind.axes}
    return " and ".join(
        f"{interval_text(*fit)} in {axis}" for axis, fit in fits.items() if math.isfinite(fit[0])
    )


def _other_costs(selection: Selection, quantity: str, at: At) -> Iterator[str]:
    if text := _exponents(selection, quantity.removesuffix("_per_log"), at):
        yield f"With the logarithm left in, the gradient evaluations have exponent {text}."
    if (exact := QUANTITIES[quantity].exact) and (text := _exponents(selection, exact, at)):
        yield f"This Gaussian's exact distances give {text}, with the logarithm removed."


def _against_exact(selection: Selection, quantity: str, at: At) -> Iterator[str]:
    measured, exact = (selection.results[name].sel(at) for name in (quantity, QUANTITIES[quantity].exact))
    if (exact == 0).any():
        yield "The exact value for this Gaussian target is 0, so there is nothing to resolve."
    gaps = 100 * abs(measured / exact.where(exact > 0) - 1).where(selection.fitted(quantity).sel(at))
    if gaps.count():
        yield f"The largest gap from a fitted value to this Gaussian's exact one is {float(gaps.max()):.2f}%."


def _against_theorem(selection: Selection, quantity: str, at: At) -> Iterator[str]:
    if at != {"scheme": "ubu", "metric": "P"}:
        return
    about, results = QUANTITIES[quantity], selection.results.sel(at)
    theorem, bound, low = about.theorem_name, results[about.theorem], selection.interval(quantity)[0].sel(at)
    if not bound.count():
        yield f"{theorem} gives no bound on this grid; `ubusweep theory` says which hypothesis fails."
    elif broken := int((low > bound).sum()):
        yield f"{theorem}'s bound fails at {broken} of the points: check the target's constants."
    elif (ratios := bound / results[quantity]).count():
        span = f"{float(ratios.min()):,.1f} to {float(ratios.max()):,.1f}"
        yield f"{theorem} bounds {int(ratios.count())} of the values, at {span} times their size."


def list_findings(selection: Selection, found: Sequence[Agreement]) -> list[Finding]:
    findings = []
    remarks = [_other_costs] if selection.kind_name == "convergence" else [_against_exact, _against_theorem]
    for (scheme, metric, quantity), group in groupby(found, key=lambda row: row[:3]):
        rows, at = list(group), {"scheme": scheme, "metric": metric}
        subject = f"{scheme.upper()}'s {QUANTITIES[quantity].words} {METRIC_WORDS[metric]}"
        details = [" ".join(_reasoning(row)) for row in rows if row.verdict != "undetermined"]
        details += [text for remark in remarks for text in remark(selection, quantity, at)]
        headline = f"{subject} {_outcome(rows[0])}. It {_outcome(rows[1])}."
        findings.append(Finding(metric, headline, list(filter(None, details))))
    return findings


def caveats(selection: Selection) -> Iterator[str]:
    """What a reader must know before trusting any exponent."""
    results, attributes = selection.results, selection.tree.attrs
    if not attributes["reduced"]:
        yield UNFINISHED
    if not results.convex.all():
        yield NOT_CONVEX
    for name in "mL":
        if abs(results[name]).max() > _LEVEL_WITHIN * abs(results[name]).min():
            yield f"The target's {name} changes with d, so an exponent in d also measures conditioning."
    for axis in ("d", "h"):
        if (chosen := results.sizes[axis]) < (stored := len(attributes["axes"][axis])):
            yield f"Only {chosen} of the store's {stored} values of {axis} were selected."
    if selection.kind.shown[0] == "gradients":
        yield "Costs come from a coupling, which levels off at the strong error, so they are upper estimates."


def left_out(selection: Selection) -> pd.DataFrame:
    """Each value that is in no fit, with the reason."""
    results, keys = selection.results, ["scheme", "metric", "d", "h"]
    points = results[["verdict", "note", "n_seeds", *["w2_hi"] * ("w2_hi" in results)]].to_dataframe(keys)
    points.loc[points.verdict == "missing", "note"] = "no seed has finished"
    omitted = points[points.note != ""].reset_index()
    if selection.kind_name == "convergence":
        notes = results[f"{selection.kind.shown[0]}_note"].rename("note").to_dataframe().reset_index()
        both = pd.concat([omitted, notes[notes.note != ""].assign(verdict="no cost")], ignore_index=True)
        omitted = both[[*keys, "epsilon", "verdict", "note"]]
    return omitted.rename(columns={"note": "reason"})


def findings(source: Source, **ranges: object) -> str:
    """The exponents, and whether they agree with theory, as the report words them. See `agreement`."""
    selection = Selection.of(source, **ranges)
    found = list_findings(selection, agreements(selection))
    parts = ["\n  - ".join([finding.headline, *finding.details]) for finding in found]
    return "\n\n".join([*caveats(selection), *parts])
