"""A store as its root's attributes describe it."""

import json
import math
import os
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import zarr

from ubusweep.errors import InputError, WorkError
from ubusweep.store.files import PARTIAL, replacing
from ubusweep.study.cells import Point, Tile
from ubusweep.study.problem import Problem, Walk

FORMAT = 1
WORK_FOLDER = ".work"
PathLike = str | os.PathLike[str]
_CHUNK_VALUES = 2**18


@dataclass(frozen=True)
class Store:
    """`axes` lists the schemes, d, h and seeds in the order they were added, which is their order on disk.

    `study` is the one that was run last, and `reduced` says that the results cover all of its cells.
    """

    path: Path
    study: dict[str, Any]
    axes: dict[str, list[Any]]
    problems: dict[int, Problem]
    reduced: bool = False
    provenance: dict[str, Any] = field(default_factory=dict)
    chunk_draws: dict[int, int] = field(default_factory=dict)
    """For each d that has been written. It must not follow the grid as that grows."""

    @classmethod
    def find(cls, path: PathLike) -> Self | None:
        """The store at a path, or None if one could be made there without touching anything."""
        if is_url(path):
            raise InputError(f"{path} is a URL; only ubusweep.open and report take one")
        folder = Path(path).expanduser().resolve()
        try:
            if not folder.exists() or all(map(_is_leftover, folder.iterdir())):
                return None
            attributes = json.loads((folder / "zarr.json").read_bytes())["attributes"]
        except PermissionError:
            raise InputError(f"{path} cannot be read: permission denied") from None
        except OSError, ValueError, KeyError, TypeError:
            attributes = {}
        check_format(attributes, path)
        problems = {int(d): Problem(**problem) for d, problem in attributes["problems"].items()}
        reduced, provenance = attributes["reduced"], attributes["provenance"]
        chunk_draws = {int(d): draws for d, draws in attributes.get("chunk_draws", {}).items()}
        return cls(
            folder, attributes["study"], attributes["axes"], problems, reduced, provenance, chunk_draws
        )

    @classmethod
    def open(cls, path: PathLike) -> Self:
        if (store := cls.find(path)) is None:
            raise InputError(f"there is no store at {path}")
        return store

    @property
    def attributes(self) -> dict[str, Any]:
        problems = {str(d): asdict(problem) for d, problem in self.problems.items()}
        return {
            "ubusweep_format": FORMAT,
            "study": self.study,
            "axes": self.axes,
            "problems": problems,
            "chunk_draws": {str(d): self.draws_per_chunk(d) for d in self.problems},
            "reduced": self.reduced,
            "provenance": self.provenance,
        }

    @property
    def work_folder(self) -> Path:
        """Locks, checkpoints and logs. Nothing here is a result."""
        return self.path / WORK_FOLDER

    @property
    def shape(self) -> tuple[int, ...]:
        """Of an array with a value for each cell: (scheme, d, h, seed)."""
        return tuple(map(len, self.axes.values()))

    @cached_property
    def positions(self) -> dict[str, dict[Any, int]]:
        return {
            axis: {value: index for index, value in enumerate(values)} for axis, values in self.axes.items()
        }

    def index(self, point: Point) -> tuple[int, int, int]:
        return (
            self.positions["scheme"][point.scheme],
            self.positions["d"][point.d],
            self.positions["h"][point.h],
        )

    def cells_index(self, tile: Tile) -> tuple[Any, ...]:
        return *self.index(tile.point), [self.positions["seed"][seed] for seed in tile.seeds]

    def point(self, scheme: int, d: int, h: int) -> Point:
        return Point(self.axes["scheme"][scheme], self.axes["d"][d], self.axes["h"][h])

    def walks(self, d: int) -> dict[Point, Walk]:
        """Those of each scheme and h in turn."""
        points = (Point(scheme, d, h) for scheme in self.axes["scheme"] for h in self.axes["h"])
        return {point: self.problems[d].walk(point) for point in points}

    def most_kept(self, d: int) -> int:
        return max(len(walk.kept) for walk in self.walks(d).values())

    def draws_per_chunk(self, d: int) -> int:
        return self.chunk_draws.get(d) or draws_per_chunk(self.problems[d], self.most_kept(d))

    def write_root(self, unlisted: Collection[str] = ()) -> None:
        """Keeps the consolidated metadata, less the `unlisted` groups.

        Readers thus see the arrays as they last were whole, however far a change to them has got.
        """
        file = self.path / "zarr.json"
        before = json.loads(file.read_bytes()).get("consolidated_metadata") if file.exists() else None
        nodes = before["metadata"] if before else {}
        nodes = {name: node for name, node in nodes.items() if name.partition("/")[0] not in unlisted}
        listing = {"kind": "inline", "must_understand": False, "metadata": nodes}
        root = {"attributes": self.attributes, "zarr_format": 3, "node_type": "group"}
        with replacing(file) as new:
            new.write(json.dumps(root | {"consolidated_metadata": listing}, indent=2).encode())

    def consolidate(self) -> None:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
            warnings.filterwarnings("ignore", "Object at .* is not recognized")  # the work folder
            zarr.consolidate_metadata(self.path)


def draws_per_chunk(problem: Problem, kept: int) -> int:
    """Chunks of about 2 MB a component, of one length so that the last is not mostly padding."""
    most = max(1, _CHUNK_VALUES // (problem.chains * problem.slab))
    return max(1, math.ceil(kept / max(1, math.ceil(kept / most))))


def is_url(location: PathLike) -> bool:
    return "://" in str(location)


def _is_leftover(entry: Path) -> bool:
    """What a run leaves if it is killed before the root is written."""
    return entry.name == WORK_FOLDER or entry.match(f"zarr.*{PARTIAL}")


def check_format(attributes: dict[str, Any], path: PathLike) -> None:
    if "ubusweep_format" not in attributes:
        raise InputError(f"{path} exists and is not a ubusweep store")
    if attributes["ubusweep_format"] != FORMAT:
        raise InputError(
            f"{path} has store format {attributes['ubusweep_format']}; it needs a newer ubusweep"
        )


@contextmanager
def reading(fault: str) -> Iterator[None]:
    """What cannot be read is reported as that fault, with its remedy."""
    try:
        yield
    except (ValueError, TypeError, OSError) as error:
        raise WorkError(f"{fault}: run `ubusweep verify --repair` on the store") from error


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """A full or failing disk ends the run; it is not the fault of one cell."""
    try:
        yield
    except OSError as error:
        cause = error.strerror or error
        raise WorkError(
            f"cannot write to {path}: {cause}. Finished cells are kept: run again to resume"
        ) from error
