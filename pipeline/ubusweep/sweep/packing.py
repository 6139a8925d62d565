"""Turning work into bytes for the workers, with any functions that a script or notebook defined."""

import io
from annotationlib import ForwardRef
from types import FunctionType
from typing import Any

import cloudpickle


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """cloudpickle evaluates a function's annotations, which may name what only a type checker imports."""
        if isinstance(value, ForwardRef):  # such a name in a dataclass; it holds the scope that it came from
            return ForwardRef, (value.__forward_arg__,)
        try:
            return super().reducer_override(value)
        except NameError:
            if not isinstance(value, FunctionType):
                raise
        annotate, value.__annotations__ = value.__annotate__, {}
        try:
            return super().reducer_override(value)
        finally:
            value.__annotate__ = annotate


def packed(value: Any) -> bytes:
    _Pickler(content := io.BytesIO()).dump(value)
    return content.getvalue()
