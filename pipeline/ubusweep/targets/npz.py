"""Examples in NumPy's archives."""

import io
import zipfile
import zlib

import numpy as np

from ubusweep.errors import InputError
from ubusweep.metrics import Array
from ubusweep.targets.columns import Layout, is_index, plain, split_columns
from ubusweep.targets.tabulated import MAX_BYTES

_USUAL_FEATURES = ("x", "data", "features")


def read_npz(content: bytes, layout: Layout) -> tuple[Array, dict[int, str]]:
    """The features, and the label of each row, counted from 0."""
    try:
        if sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist()) > MAX_BYTES:
            raise InputError(f"its arrays exceed the limit of {MAX_BYTES // 2**30} GiB")
        with np.lib.npyio.NpzFile(io.BytesIO(content), allow_pickle=False) as archive:
            return _examples(archive, layout)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise InputError(f"it is not a readable NPZ file ({error})") from None


def _examples(archive: np.lib.npyio.NpzFile, layout: Layout) -> tuple[Array, dict[int, str]]:
    names = archive.files
    if layout.label is None and names == ["arr_0", "arr_1"]:
        layout = layout._replace(label="arr_1")
    label, others = split_columns(names, layout)
    labels = _labels(names[label], _array(archive, names[label]))
    usual = [names[i] for i in others if plain(names[i]) in _USUAL_FEATURES]
    arrays = {name: _array(archive, name) for name in usual}
    if not any(array.ndim > 1 for array in arrays.values()):
        arrays = {names[i]: _array(archive, names[i]) for i in others}
    columns = [_features(name, arrays[name]) for name in _feature_names(arrays, len(labels))]
    return np.hstack(columns), dict(enumerate(labels))


def _array(archive: np.lib.npyio.NpzFile, name: str) -> np.ndarray:
    try:
        return np.asarray(archive[name])
    except ValueError:
        raise InputError(
            f"array {name!r} is damaged or holds Python objects, which are unsafe to load; "
            "save it with .astype(str) or .astype(float)"
        ) from None


def _labels(name: str, array: np.ndarray) -> list[str]:
    array = np.atleast_1d(array.squeeze())
    if array.ndim == 2 and np.isin(array, (0, 1)).all() and (array.sum(axis=1) == 1).all():
        array = array.argmax(axis=1)
    if array.ndim != 1:
        raise InputError(
            f"label array {name!r} has shape {array.shape}; it must be a vector, or one-hot rows"
        )
    return [str(label).strip() for label in array.tolist()]


def _feature_names(arrays: dict[str, np.ndarray], rows: int) -> list[str]:
    """One matrix, or else an array for each column."""
    fitting = {name: array for name, array in arrays.items() if array.shape[:1] == (rows,)}
    matrices = [name for name, array in fitting.items() if array.ndim > 1]
    if len(matrices) > 1:
        raise InputError(f"{' and '.join(matrices)} could each be the features; list all but one in `ignore`")
    columns = matrices or [name for name, array in fitting.items() if not is_index(name, array.tolist())]
    if not matrices and (not columns or len(fitting) < len(arrays)):
        shapes = ", ".join(
            f"{name!r} has shape {array.shape}" for name, array in arrays.items() if name not in fitting
        )
        raise InputError(
            f"the features need a row for each of the {rows} labels, but {shapes or 'there are none'}"
        )
    return columns


def _features(name: str, array: np.ndarray) -> Array:
    """Images and other arrays with more axes are flattened."""
    array = array.reshape(len(array), array.size // max(len(array), 1))
    if array.dtype.kind not in "biuf":
        raise InputError(f"array {name!r} holds {array.dtype.name}, not real numbers; list it in `ignore`")
    for i, j in np.argwhere(~np.isfinite(array))[:1]:
        raise InputError(f"array {name!r}, row {i}, column {j}: {array[i, j]} is not a finite number")
    return array.astype(np.float64)
