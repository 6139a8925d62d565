"""The example files that `ubusweep init` writes."""

import shutil
from pathlib import Path

from ubusweep.errors import InputError

_PACKAGE = Path(__file__).parent


def write_examples(folder: Path) -> list[Path]:
    """A first study and the cluster files. Nothing is written if any of them is there already."""
    # A wheel carries copies of the checkout's folders.
    shipped = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parents[1]
    copies = {folder / "study.toml": shipped / "workflows/gaussian.toml"}
    copies |= {folder / "cluster" / file.name: file for file in sorted((shipped / "cluster").iterdir())}
    for copy in copies:
        if copy.exists() or copy.is_symlink():
            raise InputError(f"{copy} exists; give init another folder")
    try:
        (folder / "cluster").mkdir(parents=True, exist_ok=True)
        for copy, original in copies.items():
            shutil.copy(original, copy)
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None
    return list(copies)
