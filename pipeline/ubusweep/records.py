"""The validated, immutable records that users fill in, and the files that hold them."""

import tomllib
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from ubusweep.errors import InputError


def _refuse_booleans(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"must be a number, not {str(value).lower()}")
    return value


Real = Annotated[float, BeforeValidator(_refuse_booleans)]
Positive = Annotated[float, Field(gt=0), BeforeValidator(_refuse_booleans)]
NonNegative = Annotated[float, Field(ge=0), BeforeValidator(_refuse_booleans)]
Count = Annotated[int, Field(ge=1), BeforeValidator(_refuse_booleans)]
Whole = Annotated[int, Field(ge=0, lt=2**63), BeforeValidator(_refuse_booleans)]


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The closest choice as a question, or else all of them."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    for close in get_close_matches(word.lower(), by_lower_case, n=1):
        return f"did you mean {by_lower_case[close]!r}?"
    return "choose from " + ", ".join(by_lower_case.values())


def read_toml(path: Path, role: str) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read the {role} {path}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"{path} is not a TOML file in UTF-8: {error}") from None


class Record(BaseModel):
    """A frozen record whose first fault is reported as a one-line `InputError`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)
    section: ClassVar[str] = ""
    """Starts each message, so that it points to a table of the study file."""

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise InputError(self._describe(error)) from None

    @classmethod
    def _describe(cls, error: ValidationError) -> str:
        # A misspelt key is also a missing one, and the misspelling is the cause.
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        cause = fault.get("ctx", {}).get("error")
        if isinstance(cause, InputError):
            return str(cause)
        key = str(fault["loc"][0]) if fault["loc"] else ""
        if fault["type"] == "extra_forbidden":
            text = f"unknown key {key!r}; {suggestion(key, cls.model_fields)}"
        elif fault["type"] == "missing":
            text = f"{key} is required"
        elif cause is not None:
            text = f"{key} {cause}"
        else:
            rule = fault["msg"].replace("Input should", "must")
            text = f"{key} {rule}, not {fault['input']!r:.60}"
        return f"{cls.section} {text.strip()}".strip()
