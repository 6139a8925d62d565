"""The command line. Each command imports what it needs, so that help is quick."""

import gc
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer
from typer import Argument, Option

from ubusweep.errors import InputError, WorkError
from ubusweep.sweep.importing import importing
from ubusweep.sweep.signals import exiting_when_stopped

if TYPE_CHECKING:
    from ubusweep.store.results import Groups

app = typer.Typer(
    help="Measure how the Wasserstein-2 bias of UBU and other integrators scales with dimension and step.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

StudyFile = Annotated[Path, Argument(metavar="STUDY", help="A study file.")]
StoreArgument = Annotated[str, Argument(metavar="STORE", help="A Zarr store made by run.")]
StoreOption = Annotated[str, Option(metavar="STORE", help="The Zarr store to make or extend.")]
Workers = Annotated[int | None, Option(help="Local cores to use; by default all.")]
Cluster = Annotated[Path | None, Option(metavar="PROFILE", help="Run on the batch system of this profile.")]
SchedulerFile = Annotated[Path | None, Option(metavar="FILE", help="Run on a Dask cluster that is running.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


def _print_results(groups: Groups, store: str, as_json: bool) -> None:
    from ubusweep.report import results, terminal
    from ubusweep.store.root import Store

    kind = Store.open(store).study["measure"]["kind"]
    if as_json:
        terminal.print_json(results.results_data(groups, kind))
    else:
        results.show_results(groups, kind)


def _print(data: Any, lines: list[str], as_json: bool) -> None:
    if as_json:
        from ubusweep.report.terminal import print_json

        print_json(data)
    else:
        print("\n".join(lines))


@app.command()
@exiting_when_stopped()
def run(
    study: StudyFile,
    store: StoreOption,
    workers: Workers = None,
    cluster: Cluster = None,
    scheduler_file: SchedulerFile = None,
    mpi: Annotated[bool, Option("--mpi", help="Run on the ranks of mpirun.")] = False,
    dashboard: Annotated[bool, Option("--dashboard", help="Serve Dask's dashboard on loopback.")] = False,
    as_json: Json = False,
) -> None:
    """Run the missing cells of a study, reduce them, and print results and exponents."""
    from ubusweep.sweep.clusters import Placement, join_mpi

    if mpi:
        join_mpi()  # before the other imports, which only the driver's rank needs
    placement = Placement(workers, cluster, scheduler_file, mpi, dashboard=dashboard)
    with importing():
        from ubusweep.study.loading import load_study
        from ubusweep.sweep.driver import require_no_failures, run_study

    _print_results(run_study(load_study(study), store, placement), store, as_json)
    require_no_failures(store)


@app.command()
def plan(
    study: StudyFile,
    store: Annotated[
        str | None, Option(metavar="STORE", help="Count only the cells that this store lacks.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Print what a study will take, from a short calibration."""
    with importing():
        from ubusweep.study.loading import load_study
        from ubusweep.sweep.footprint import size_text
        from ubusweep.sweep.plan import make_plan

    found = make_plan(load_study(study), store)
    lines = [
        f"cells                 {found.cells:,}",
        f"gradient evaluations  {found.gradient_evaluations:,}",
        f"core-hours            {found.core_hours:.3g} ({found.core_hours * 3600:,.0f} s)",
        f"memory for a worker   {size_text(found.peak_memory_bytes)}",
        f"disk                  {size_text(found.disk_bytes)}",
        f"files                 {found.files:,}",
    ]
    _print(asdict(found), lines, as_json)


@app.command()
def status(store: StoreArgument, as_json: Json = False) -> None:
    """Count done, missing, diverged and failed cells. Safe during a run."""
    from ubusweep.store.status import status as count_cells

    counts = asdict(count_cells(store))
    lines = [f"{name:9}{counts[name]:>10,}" for name in ("done", "missing", "diverged", "failed")]
    _print(counts, lines + [f"\n{cell}:\n{text}" for cell, text in counts["failures"].items()], as_json)


@app.command()
@exiting_when_stopped()
def reduce(
    store: StoreArgument,
    from_trajectories: Annotated[
        bool,
        Option("--from-trajectories", help="Compute from the stored states, and leave the store as it is."),
    ] = False,
    study: Annotated[
        Path | None, Option(help="With --from-trajectories: where to load the target from.")
    ] = None,
    workers: Workers = None,
    cluster: Cluster = None,
    scheduler_file: SchedulerFile = None,
    as_json: Json = False,
) -> None:
    """Rebuild results and exponents from the store alone. During a run they are printed, not stored."""
    with importing():
        from ubusweep.study.loading import load_study
        from ubusweep.sweep.clusters import Placement
        from ubusweep.sweep.driver import reduce_store, reduce_trajectories

    placement = Placement(workers, cluster, scheduler_file)
    if from_trajectories:
        groups = reduce_trajectories(store, load_study(study) if study else None, placement)
    elif study:
        raise InputError("--study is only for --from-trajectories")
    else:
        groups, written = reduce_store(store, placement)
        if not written:
            print(
                "The store is in use or read-only, so these results were not written to it.", file=sys.stderr
            )
    _print_results(groups, store, as_json)


@app.command()
@exiting_when_stopped()
def verify(
    store: StoreArgument,
    repair: Annotated[
        bool, Option("--repair", help="Mark damaged cells missing, for run to make again.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Find damaged or vanished data, and exit with 1 if any is left."""
    from ubusweep.store.verify import verify as check

    found = check(store, repair)
    advice = (
        "Run the study again to restore them."
        if found.repaired
        else "Use --repair, then run the study again."
    )
    summary = f"{found.checked:,} cells checked, {len(found.damaged):,} faults."
    _print(asdict(found), [*found.damaged, f"{summary} {advice}" if found.damaged else summary], as_json)
    if found.damaged and not found.repaired:
        raise typer.Exit(1)


@app.command()
def report(
    store: Annotated[
        str, Argument(metavar="STORE", help="A store's path or fsspec URL. It may be unfinished.")
    ],
    out: Annotated[
        Path, Option(metavar="FOLDER", help="Where to write. An earlier report there is replaced.")
    ],
    metric: Annotated[str | None, Option(help="Only this metric: P or x.")] = None,
) -> None:
    """Write index.html, with figures as PDF and PNG and tables as CSV and LaTeX."""
    from ubusweep.report.page import write_report

    print(write_report(store, out, metric=metric))


@app.command()
def theory(
    study: StudyFile,
    epsilon: Annotated[
        list[float] | None,
        Option(help="A distance to plan steps for; may be repeated. By default the study's, or 0.01."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Print the paper's constants, contraction rates and bounds for a study, without running it."""
    from ubusweep.report.terminal import print_json
    from ubusweep.report.theory import show_theory, theory_data
    from ubusweep.study.loading import load_study

    (print_json if as_json else show_theory)(theory_data(load_study(study), epsilon or ()))


@app.command()
@exiting_when_stopped()
def prepare(study: StudyFile, store: StoreOption) -> None:
    """Make a store ready for a job array, and print how many parts could be kept busy."""
    from ubusweep.study.loading import load_study
    from ubusweep.sweep.driver import prepare_store

    print(prepare_store(load_study(study), store))


@app.command()
@exiting_when_stopped()
def work(
    study: StudyFile,
    store: Annotated[str, Option(metavar="STORE", help="A store made ready by prepare.")],
    part: Annotated[int, Option(help="Which share to run, from 0.")],
    parts: Annotated[int, Option(help="How many shares there are.")],
) -> None:
    """Run one share of the missing cells on one core, as a task of a job array does."""
    with importing():
        from ubusweep.study.loading import load_study
        from ubusweep.sweep.driver import run_part

    if failed := run_part(load_study(study), store, part, parts, isolated=True):
        raise WorkError(f"cells failed at {failed[0].point}; `ubusweep status` shows tracebacks")


@app.command()
def init(folder: Annotated[Path, Argument(help="Where to write them.")] = Path()) -> None:
    """Write an example study and cluster files."""
    from ubusweep.examples import write_examples

    print("\n".join(map(str, write_examples(folder))))


def _fail(message: str, status: int) -> NoReturn:
    print(f"ubusweep: {message}", file=sys.stderr)
    sys.exit(status)


def main() -> None:
    try:
        app()
    except InputError as error:
        _fail(str(error).replace("\n", " "), 2)
    except WorkError as error:
        _fail(str(error), 1)
    finally:
        gc.freeze()  # or the interpreter takes every library apart before it exits
