"""The report: one self-contained page, with its figures and tables as files beside it."""

import re
from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from ubusweep.analysis.agreement import TOLERANCES, agreements
from ubusweep.analysis.findings import METRIC_WORDS, caveats, left_out, list_findings
from ubusweep.analysis.selection import Selection, Source, refit, store_name
from ubusweep.errors import InputError, WorkError
from ubusweep.quantities import SYMBOLS, interval_text
from ubusweep.report import tables
from ubusweep.report.figures import Planned, plan_figures, render
from ubusweep.report.terminal import number
from ubusweep.store.provenance import versions
from ubusweep.store.root import PathLike
from ubusweep.store.status import Status, status
from ubusweep.summary import describe_target
from ubusweep.sweep.progress import progress_bar

_PAGE = "index.html"
_SIGNATURE = '<meta name="generator" content="ubusweep">'
_LINK = re.compile(r'<a href="((?:figures|tables)/[\w-]+\.\w+)"')


def write_report(source: Source, out: PathLike, *, progress: bool = True, **ranges: Any) -> Path:
    """Write index.html, figures/ and tables/ in the folder `out`, and give the page's path.

    An earlier report there is replaced, and no other file is. The ranges are those of `refit`.
    """
    folder = Path(out).expanduser()
    earlier = _earlier_files(folder)
    files = _files(Selection.of(refit(source, **ranges)), progress)
    if taken := [name for name in files if name not in earlier and (folder / name).exists()]:
        raise InputError(f"{folder / taken[0]} exists and is not part of a report: choose another folder")
    try:
        for name in earlier - files.keys():
            (folder / name).unlink(missing_ok=True)
        for name, content in files.items():  # the page first, since it is the list of what is ours
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
    except OSError as error:
        raise WorkError(f"cannot write the report to {folder}: {error.strerror}") from None
    return folder / _PAGE


def _earlier_files(folder: Path) -> set[str]:
    """The files of the report that a folder holds. A folder that cannot take one is refused."""
    for place in (folder.resolve(), *folder.resolve().parents):
        if place.is_file():
            raise InputError(f"{place} is a file, so it cannot hold a report")
        if (place / "zarr.json").exists():
            raise InputError(f"{folder} lies in a Zarr store: put the report beside it")
    if not (folder / _PAGE).exists():
        return set()
    page = (folder / _PAGE).read_text("utf-8", "replace") if (folder / _PAGE).is_file() else ""
    if _SIGNATURE not in page:
        raise InputError(f"{folder / _PAGE} exists and is not part of a report: choose another folder")
    return {_PAGE, *_LINK.findall(page)}


def _cells(selection: Selection) -> Status | None:
    """Cells are counted by listing their files, which a URL need not allow."""
    source = selection.tree.encoding["source"]
    return status(source) if (Path(source).expanduser() / "zarr.json").is_file() else None


def _environments(selection: Selection) -> pd.DataFrame:
    """Those in which cells ran. Until a store is reduced, only the one that made it is listed."""
    tree = selection.tree
    nodes = tree["provenance"].children.values() if "provenance" in tree else ()
    return pd.DataFrame([node.attrs for node in nodes] or [tree.attrs["provenance"]["versions"]])


def _figure_files(figures: Sequence[Planned], progress: bool) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    with progress_bar("drawing", len(figures), progress) as advance:
        for planned in figures:
            files |= {f"figures/{planned.name}.{ending}": data for ending, data in render(planned).items()}
            advance(1)
    return files


def _files(selection: Selection, progress: bool) -> dict[str, bytes]:
    found, omitted = agreements(selection), left_out(selection)
    files = tables.table_files(selection, pd.DataFrame(found), omitted)
    table_names = list(files)
    figures = {metric: list(plan_figures(selection, metric)) for metric in selection.values("metric")}
    files |= _figure_files([planned for group in figures.values() for planned in group], progress)

    templates = Environment(
        loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    templates.filters |= {"number": number, "embedded": lambda name: b64encode(files[name]).decode()}
    page = templates.get_template("report.html").render(
        kind=selection.kind,
        kind_name=selection.kind_name,
        name=store_name(selection.tree),
        target=describe_target(selection.study),
        findings=list_findings(selection, found),
        caveats=list(caveats(selection)),
        exponents=tables.printed_exponents(pd.DataFrame(found), interval_text),
        tolerances={SYMBOLS[axis]: TOLERANCES[axis] for axis in selection.kind.axes},
        metric_words=METRIC_WORDS,
        figures=figures,
        omitted=omitted,
        reasons=omitted.value_counts(["verdict", "reason"]).reset_index(name="values"),
        cells=_cells(selection),
        results=tables.printed_results(selection),
        table_names=table_names,
        settings=tables.settings(selection),
        constants=tables.constants(selection),
        attributes=selection.tree.attrs,
        environments=_environments(selection),
        version=versions()["ubusweep"],
    )
    return {_PAGE: page.encode(), **files}
