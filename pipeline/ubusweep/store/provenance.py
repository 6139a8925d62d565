"""Where numbers came from."""

import json
import platform
import zlib
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

import zarr
from zarr.errors import ContainsGroupError


@cache
def versions() -> dict[str, str]:
    packages = "ubusweep", "numpy", "numba", "scipy", "zarr", "xarray", "distributed"
    return {"python": platform.python_version(), **{name: version(name) for name in packages}}


def register_environment(store: Path, processor: str) -> int:
    """The number by which cells name this processor and these versions, stored as `provenance/<number>`.

    Workers that race to write it write the same bytes.
    """
    environment = {
        "processor": processor,
        "system": f"{platform.system()} {platform.machine()}",
        **versions(),
    }
    number = zlib.crc32(json.dumps(environment).encode())
    folder = store / "provenance" / str(number)
    if not (folder / "zarr.json").exists():
        # `create_group` refuses a folder that holds another writer's partial file.
        with suppress(ContainsGroupError):
            zarr.open_group(folder, mode="a", zarr_format=3, attributes={**environment})
    return number
