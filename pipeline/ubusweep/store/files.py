"""Files that appear whole or not at all, and cells' chunks as such files.

A chunk is its values and their CRC-32C, exactly as Zarr writes it. Going through Zarr took four fifths of a
small cell's time, and ties a reader or writer to the shape that the array had when it was opened.
"""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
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


def _checksum(content: NDArray[np.uint8]) -> bytes:
    return int(google_crc32c.value(content)).to_bytes(4, "little")


def write_chunk(path: Path, values: NDArray[Any]) -> None:
    content = values.ravel().view(np.uint8)
    with replacing(path) as file:
        file.write(content.data)
        file.write(_checksum(content))


def read_chunk(path: Path, into: Array) -> None:
    """Raises `ValueError` if the file has another length or fails its checksum."""
    content = into.view(np.uint8)
    with path.open("rb") as file:
        if file.readinto(content.data) != content.size or file.read() != _checksum(content):
            raise ValueError(f"{path} is damaged")
