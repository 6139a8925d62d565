"""Labelled examples, from a file or from scikit-learn's digits."""

import hashlib
import math
from collections import Counter
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ubusweep.errors import InputError
from ubusweep.metrics import Array
from ubusweep.targets.columns import Layout
from ubusweep.targets.delimited import number, read_delimited
from ubusweep.targets.npz import read_npz

DIGITS = "digits"
MAX_TEXT_BYTES = 2**28
MAX_NPZ_BYTES = 2**31
MAX_COLUMNS = 10_000
_NO_LABEL = ("", "?", "na", "n/a", "#n/a", "<na>", "nan", "null")
_SMALLEST_VARIANCE = 1e-12  # relative; a direction below it is rounding error in a dependent column


@dataclass(frozen=True, eq=False)
class Dataset:
    features: Array
    """An array (examples, columns)."""
    labels: NDArray[np.int64]
    """Classes are numbered in order of appearance, so their spelling is of no account."""

    @cached_property
    def classes(self) -> int:
        return int(self.labels.max()) + 1

    def _columns(self) -> list[Array]:
        """In an order of their own, so that the file's is of no account, and with 0.0 for -0.0."""
        return sorted(np.ascontiguousarray(self.features.T + 0.0, "<f8"), key=np.ndarray.tobytes)

    @cached_property
    def digest(self) -> str:
        content = hashlib.sha256(str(self.features.shape).encode())
        for column in self._columns():
            content.update(column.data)
        content.update(np.ascontiguousarray(self.labels, "<i8").data)
        return f"sha256:{content.hexdigest()}"

    def rescaled(self) -> Array:
        """The columns that vary, with mean 0 and range 1.

        Variance 1 would blow up a column that is nearly constant, and let its few examples dominate.
        """
        columns = np.column_stack([column for column in self._columns() if np.ptp(column) > 0])
        return (columns - columns.mean(axis=0)) / np.ptp(columns, axis=0)

    @cached_property
    def rank(self) -> int:
        """How many columns are independent of each other and of a constant."""
        columns = self.rescaled()
        variances = np.linalg.eigvalsh(columns.T @ columns)
        return int(np.sum(variances > _SMALLEST_VARIANCE * variances[-1]))


def read_dataset(source: str, layout: Layout) -> Dataset:
    """The file is read every time, and parsed once for each content."""
    if source == DIGITS:
        if layout.ignore or layout.decimal:
            raise InputError(f'ignore and decimal describe a file, and do not apply to data = "{DIGITS}"')
        return _digits()
    path = Path(source)
    archive = path.suffix.lower() == ".npz"
    limit = MAX_NPZ_BYTES if archive else MAX_TEXT_BYTES
    try:
        if path.stat().st_size > limit:
            raise InputError(f"it exceeds the limit of {limit // 2**20} MiB for its format")
        return _parse(path.read_bytes(), archive, layout)
    except OSError as error:
        raise InputError(f"data file {source}: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"data file {source}: {error}") from None


@cache
def _digits() -> Dataset:
    """From scikit-learn's file, since importing that package takes longer than a small study."""
    if (package := find_spec("sklearn")) is None:
        raise InputError(f'data = "{DIGITS}" needs scikit-learn; install the `digits` extra')
    table = np.loadtxt(Path(str(package.origin)).parent / "datasets/data/digits.csv.gz", delimiter=",")
    features, labels = table[:, :-1], table[:, -1]
    return Dataset(features, _class_numbers(dict(enumerate(map(str, labels)))))


@lru_cache(maxsize=2)
def _parse(content: bytes, archive: bool, layout: Layout) -> Dataset:
    features, labels = (read_npz if archive else read_delimited)(content, layout)
    if features.shape[1] > MAX_COLUMNS:
        raise InputError(f"it has {features.shape[1]} columns, and the limit is {MAX_COLUMNS}")
    dataset = Dataset(features, _class_numbers(labels))
    if not np.ptp(features, axis=0).any():
        raise InputError("it has no feature that varies")
    return dataset


def _class_numbers(labels: dict[int, str]) -> NDArray[np.int64]:
    """From the label in each row. A stray spelling would add a class, and so change the target."""
    meanings = {label: _meaning(label) for label in dict.fromkeys(labels.values())}
    sizes = Counter(meanings[label] for label in labels.values())
    spellings: dict[str, str] = {}
    for row, label in labels.items():
        first = spellings.setdefault(label.casefold(), label)
        if label.casefold() in _NO_LABEL:
            fault = "is missing; fill it in or delete the row"
        elif meanings[first] != meanings[label]:
            fault = f"differs from {first!r:.60} only in case; spell them alike, or rename one"
        elif sizes[meanings[label]] == 1:
            fault = "occurs only once, and a class needs two rows; correct it or delete the row"
        else:
            continue
        raise InputError(f"row {row}: the label {label!r:.60} {fault}")
    if len(sizes) < 2:
        raise InputError("its labels must take at least two values")
    numbers = {meaning: i for i, meaning in enumerate(sizes)}
    return np.array([numbers[meanings[label]] for label in labels.values()], np.int64)


def _meaning(label: str) -> float | str:
    """1, 1.0 and 1,0 are one class."""
    value = number(label.replace(",", "."), ".")
    return label if math.isnan(value) else value
