"""Which columns of a data file are the label and the features, whatever the file's format."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ubusweep.errors import InputError
from ubusweep.records import suggestion

_USUAL_LABELS = ("label", "labels", "class", "target", "y")
_INDEX_NAME = re.compile(r"|unnamed: \d+|index|id|row|rownames|no\.?|nr\.?")
_NAMES_SHOWN = 12


class Layout(NamedTuple):
    """What the user says about a file."""

    label: str | int | None = None
    ignore: tuple[str, ...] = ()
    decimal: str | None = None


def plain(name: str) -> str:
    """A name without its letter case, its spacing and the # that NumPy puts before a header."""
    return " ".join(name.lstrip("#").replace("_", " ").casefold().split())


def matches(names: Sequence[str], wanted: str | None) -> list[int]:
    """Where the wanted name is, as spelt if possible. None stands for the usual names of a label."""
    if wanted in names:
        return [i for i, name in enumerate(names) if name == wanted]
    choices = _USUAL_LABELS if wanted is None else (plain(wanted),)
    return [i for i, name in enumerate(names) if plain(name) in choices]


def position(names: Sequence[str], wanted: str | None, role: str) -> int:
    found = matches(names, wanted)
    if len(found) == 1:
        return found[0]
    if found:
        rivals = " and ".join(repr(names[i]) for i in found)
        raise InputError(f"{rivals} could each be the {role}; name one with `label`, or rename the other")
    if wanted is None:
        shown = ", ".join(names[:_NAMES_SHOWN]) + ", ..." * (len(names) > _NAMES_SHOWN)
        raise InputError(f"no label column among {shown}; name it with `label`")
    raise InputError(f"no {role} {wanted!r}; {suggestion(wanted, names):.200}")


def split_columns(names: Sequence[str], layout: Layout) -> tuple[int, list[int]]:
    """The label's position, and those of the columns that are neither it nor ignored."""
    if isinstance(layout.label, int):
        if not -len(names) <= layout.label < len(names):
            raise InputError(f"label = {layout.label} is outside its columns, 0 to {len(names) - 1}")
        label = layout.label % len(names)
    else:
        label = position(names, layout.label, "label column")
    left_out = {label, *(position(names, name, "column to ignore") for name in layout.ignore)}
    return label, [i for i in range(len(names)) if i not in left_out]


def is_index(name: str, values: Sequence[object]) -> bool:
    """Whether a column only numbers or names the rows."""
    return bool(_INDEX_NAME.fullmatch(plain(name))) and len(set(values)) == len(values)
