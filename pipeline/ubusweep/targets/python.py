"""The user's own target: a factory that builds a model for each d."""

import hashlib
import importlib
import inspect
import sys
from collections.abc import Callable, Mapping
from functools import cache, cached_property
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from pydantic import InstanceOf, field_validator

from ubusweep.errors import InputError
from ubusweep.kernels.gradients import evaluate
from ubusweep.metrics import Array
from ubusweep.records import suggestion
from ubusweep.targets.base import SEEDS_PER_TILE, Constant, Target
from ubusweep.targets.model_checks import check_gradient, read_constants, read_mode

_TILE_COORDINATES = 2**14  # past this, a call's overhead is small beside its work


class FactoryFile(NamedTuple):
    """A file's text as it was when read. It travels to the workers, so later edits cannot reach a run."""

    path: str
    name: str
    source: bytes

    def __call__(self, d: int) -> Any:
        return _named_function(_execute(self.path, self.source), self.name)(d)


class FactoryModule(NamedTuple):
    """A module that the workers import for themselves, with its file's content when it was named."""

    path: str
    name: str
    source: bytes

    def __call__(self, d: int) -> Any:
        return _named_function(importlib.import_module(self.path), self.name)(d)


@cache
def _execute(path: str, source: bytes) -> ModuleType:
    module = ModuleType("ubusweep_model_" + hashlib.sha256(path.encode() + source).hexdigest()[:16])
    module.__file__ = path
    sys.modules[module.__name__] = module  # dataclasses and Numba look a module up by name
    if (folder := str(Path(path).parent)) not in sys.path:
        sys.path.append(folder)  # for the files beside it that it imports
    exec(compile(source, path, "exec"), module.__dict__)
    return module


def _named_function(module: ModuleType, name: str) -> Any:
    if not callable(function := getattr(module, name, None)):
        known = [key for key, value in vars(module).items() if callable(value)]
        raise InputError(f"[target] {module.__file__} has no function {name!r}; {suggestion(name, known)}")
    return function


class Python(Target):
    """`factory(d)` gives a model with `m`, `L`, and `grad(x)` or a JAX `logdensity(x)`.

    The factory is a function, "file.py:name" or "package.module:name". The model may also have
    `potential(x)`, `mode` and `L1s`.
    """

    kind = "python"
    path_keys = ("factory",)
    factory: InstanceOf[FactoryFile] | InstanceOf[FactoryModule] | Callable[[int], Any]
    _checked: bool = False

    @field_validator("factory", mode="before")
    @classmethod
    def _find_factory(cls, value: Any) -> Any:
        if callable(value):
            return value
        place, _, name = str(value).rpartition(":")
        if not place or not name.isidentifier():
            raise ValueError(f"must look like 'model.py:build' or 'package.module:build', not {value!r}")
        try:
            if place.endswith(".py"):
                return FactoryFile(str(Path(place).resolve()), name, Path(place).read_bytes())
            module = importlib.import_module(place)
            source = Path(inspect.getfile(module)).read_bytes()
        except Exception as error:
            raise ValueError(f"{place!r} cannot be loaded: {error}") from None
        _named_function(module, name)
        return FactoryModule(place, name, source)

    @cached_property
    def model(self) -> Any:
        try:
            return self.factory(self.d)
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"[target] the factory failed for d = {self.d}: {error!r}") from error

    @cached_property
    def _functions(self) -> tuple[Callable[[Array], Array], Callable[[Array], Array] | None]:
        if callable(getattr(self.model, "grad", None)):
            return self.model.grad, getattr(self.model, "potential", None)
        if callable(getattr(self.model, "logdensity", None)):
            from ubusweep.targets.logdensity import differentiate

            return differentiate(self.model.logdensity)
        raise InputError("[target] the model needs a function grad(x), or a JAX function logdensity(x)")

    @property
    def gradient_function(self) -> Callable[[Array], Array]:
        return self._functions[0]

    def grad(self, x: Array) -> Array:
        return np.array(self.gradient_function(x), float)  # a copy, since models may reuse their output

    def replace_by_grad(self, x: Array) -> None:
        x[...] = evaluate(self.gradient_function, x)

    def potential(self, x: Array) -> Array:
        if (potential := self._functions[1]) is None:
            raise InputError("[target] the model has no function potential(x)")
        return np.asarray(potential(x), float)

    @property
    def constants(self) -> Mapping[str, Constant]:
        return read_constants(self.model)

    def check(self) -> None:
        """Once only: at a large d it takes as long as a hundred steps."""
        if not self._checked:
            scale = self.constants["L"].value ** -0.5
            start = read_mode(self.model, self.d)
            check_gradient(*self._functions, np.zeros(self.d) if start is None else start, scale, self.convex)
            self._checked = True

    @cached_property
    def mode(self) -> Array:
        if (given := read_mode(self.model, self.d)) is not None:
            return given
        from scipy.optimize import root

        largest = self.constants["L"].value
        # Spectral steps need no potential.
        options = {"sigma_0": 1 / largest, "maxfev": 10_000, "fatol": 1e-6 * largest**0.5, "ftol": 0}
        found = root(lambda x: self.grad(x[None])[0], np.zeros(self.d), method="df-sane", options=options).x
        return np.asarray(found)

    @property
    def seeds_per_tile(self) -> int:
        return max(1, min(SEEDS_PER_TILE, 2 ** (_TILE_COORDINATES // self.d).bit_length() // 2))

    def identity(self) -> dict[str, Any]:
        """A function that has no file of its own is known by its name and, in a store, by its values."""
        if isinstance(self.factory, FactoryFile | FactoryModule):
            name, source = f"{Path(self.factory.path).name}:{self.factory.name}", self.factory.source
            digest = hashlib.sha256(source.replace(b"\r\n", b"\n")).hexdigest()
            return {"kind": self.kind, "factory": name, "file_sha256": digest}
        named = inspect.unwrap(self.factory)
        return {"kind": self.kind, "factory": getattr(named, "__qualname__", type(named).__qualname__)}
