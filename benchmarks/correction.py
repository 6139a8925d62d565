"""The correction, measured: exponents in d on `rough`, which breaks Assumption 6, and on `ridge`.

python benchmarks/correction.py FOLDER [--workers N]

It runs the four `workflows/correction-*` studies into FOLDER, or takes them from there if they are done.
"""

import argparse
import math
from collections.abc import Iterator
from pathlib import Path

import xarray as xr

import ubusweep
from ubusweep.report.terminal import show, table

WORKFLOWS = Path(__file__).parents[1] / "workflows"
CONSTANTS = {"L1": "L1", "L1s": "L1s", "moment": "E‖H'[v,v]‖²"}
Row = tuple[str, str, str]


def constants(study: ubusweep.Study) -> Iterator[Row]:
    d = study.grid.d
    growth = ubusweep.theory.constant_growth([study.build_target(size) for size in d])
    for name, label in CONSTANTS.items():
        fit = growth[name]
        slope = math.log(fit.values[-1] / fit.values[-2]) / math.log(d[-1] / d[-2])
        yield label, f"{fit.exponent:.3f} [{fit.low:.3f}, {fit.high:.3f}]", f"{slope:.3f}"


def measured(tree: xr.DataTree, quantity: str) -> Row:
    """In the P norm. The local slope is at the smallest h, with its standard error."""
    where = {"scheme": "ubu", "metric": "P", "quantity": quantity}
    fit, last = tree["fits"].to_dataset().sel(where), tree["slopes"].to_dataset().sel(where).isel(d=-1, h=0)
    interval = f"{fit.exponent_d:.3f} [{fit.exponent_d_lo:.3f}, {fit.exponent_d_hi:.3f}]"
    return quantity, interval, f"{last.slope_d:.3f} ± {last.slope_d_se:.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for family in ("ridge", "rough"):
        names = [f"correction-{kind}-{family}" for kind in ("local", "bias")]
        studies = [ubusweep.load_study(WORKFLOWS / f"{name}.toml") for name in names]
        local, bias = (
            ubusweep.run(study, arguments.folder / f"{name}.zarr", workers=arguments.workers)
            for name, study in zip(names, studies, strict=True)
        )
        rows = [*constants(studies[1]), *(measured(local, name) for name in ("alpha", "beta"))]
        rows += [measured(bias, name) for name in ("w2", "w2_upper")]
        results = bias["results"].to_dataset().sel(metric="P")
        looseness = results.w2_upper / results.w2
        show(
            table(family, ["quantity", "exponent in d [95%]", "slope at the largest d"], rows),
            f"feature_gain is at most {results.feature_gain.max():.2g}.",
            f"w2_upper is {looseness.min():.3f} to {looseness.max():.3f} times w2.\n",
        )


if __name__ == "__main__":
    main()
