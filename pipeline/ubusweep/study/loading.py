"""Reading a study file."""

import os
from pathlib import Path
from typing import Any

from ubusweep.records import read_toml
from ubusweep.study.spec import Study
from ubusweep.targets import target_class

StudyLike = Study | str | os.PathLike[str]


def load_study(source: StudyLike) -> Study:
    """The study in a TOML file. Files that it names are found relative to it."""
    if isinstance(source, Study):
        return source
    path = Path(source)
    tables = read_toml(path, "study")
    target = tables.get("target")
    if isinstance(target, dict) and "kind" in target:
        for key in set(target_class(target["kind"]).path_keys) & set(target):
            target[key] = _beside(path, target[key])
    return Study(**tables)


def _beside(study_file: Path, value: Any) -> Any:
    """A file is told from a built-in name or a module by the ending of its name."""
    if not isinstance(value, str):
        return value
    place, colon, function = value.rpartition(":")
    is_file = place.endswith(".py") if colon and function.isidentifier() else bool(Path(value).suffix)
    return str(study_file.resolve().parent / Path(value).expanduser()) if is_file else value
