"""Files that appear whole or not at all, and cells' chunks as such files.

A chunk is its values and their CRC-32C, exactly as Zarr writes it. Going through Zarr took four fifths of a
small cell's time, and ties a reader or writer to the shape that the array had when it was opened.
"""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import Any, BinaryIO

import google_crc32c
import numpy as np
from numpy.typing import NDArray

from ubusweep.metrics import Array

PARTIAL = ".partial"  # Zarr's ending too


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    partial = path.with_name(f"{path.stem}.{secrets.token_hex(8)}{PARTIAL}")
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise


def remove_partial_files(folder: Path) -> None:
    """What killed writers left. Only for the holder of the store's lock."""
    for parent, _, names in os.walk(folder):
        for name in names:
            if name.endswith(PARTIAL):
                Path(parent, name).unlink(missing_ok=True)


def _checksum(pieces: Iterable[NDArray[np.uint8]]) -> bytes:
    return int(reduce(google_crc32c.extend, pieces, 0)).to_bytes(4, "little")


def write_chunk(path: Path, *pieces: NDArray[Any]) -> None:
    """The chunk is the values of each piece in turn."""
    content = [piece.ravel().view(np.uint8) for piece in pieces]
    with replacing(path) as file:
        file.writelines(piece.data for piece in content)
        file.write(_checksum(content))


def read_chunk(path: Path, *pieces: Array) -> None:
    """Fill contiguous arrays in turn. Raises `ValueError` if the file has another length or checksum."""
    content = [np.frombuffer(piece.data, np.uint8) for piece in pieces]
    with path.open("rb") as file:
        filled = all(file.readinto(piece.data) == piece.size for piece in content)
        if not filled or file.read() != _checksum(content):
            raise ValueError(f"{path} is damaged")
