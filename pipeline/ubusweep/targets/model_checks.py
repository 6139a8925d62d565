"""Checks of a user's model, made before any work."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ubusweep.errors import InputError
from ubusweep.metrics import Array
from ubusweep.targets.base import Constant

Function = Callable[[Array], Array]


def read_constants(model: Any) -> dict[str, Constant]:
    constants = {}
    for name in ("m", "L", "L1", "L1s"):
        value = getattr(model, name, None)
        if value is None and name.startswith("L1"):
            continue
        try:
            number = float(value)  # type: ignore[arg-type]
        except TypeError, ValueError:
            number = math.nan
        if not math.isfinite(number) or (name != "m" and number < 0) or (name == "L" and number == 0):
            kind = "a number" if name == "m" else "a positive number"
            raise InputError(f"[target] the model's attribute {name} must be {kind}, not {value!r}")
        constants[name] = Constant(number, "stated")
    if constants["m"].value > constants["L"].value:
        raise InputError(f"[target] the model's m = {model.m:g} must not exceed its L = {model.L:g}")
    return constants


def read_mode(model: Any, d: int) -> Array | None:
    if getattr(model, "mode", None) is None:
        return None
    try:
        return np.asarray_chkfinite(np.broadcast_to(np.asarray(model.mode, float), d)).copy()
    except TypeError, ValueError:
        raise InputError(f"[target] the model's mode must be {d} finite numbers") from None


def _evaluate(name: str, function: Function, x: Array, shape: tuple[int, ...]) -> Array:
    argument = x.copy()
    try:
        result = function(argument)
    except Exception as error:
        raise InputError(f"[target] {name} failed on an array of shape {x.shape}: {error!r}") from error
    if not hasattr(result, "reshape"):
        raise InputError(f"[target] {name} must return an array, not {type(result).__name__}")
    if result.shape != shape:
        raise InputError(f"[target] {name} gave shape {result.shape} for x of shape {x.shape}, not {shape}")
    if result.dtype != np.float64:
        raise InputError(f"[target] {name} gave {result.dtype}; a bias needs float64 to be seen")
    if not np.array_equal(argument, x):
        raise InputError(f"[target] {name} must not change its argument")
    if not np.isfinite(result).all():
        raise InputError(f"[target] {name} gave values that are not finite for d = {x.shape[1]}")
    return np.array(result)


def check_gradient(
    grad: Function, potential: Function | None, centre: Array, scale: float, convex: bool
) -> None:
    """Try the model at points about `scale` from the centre in each coordinate."""
    d = len(centre)
    random = np.random.default_rng(0)
    x = centre + scale * random.standard_normal((4 if d == 3 else 3, d))  # a square array hides a transpose
    g = _evaluate("grad", grad, x, x.shape)
    alone = _evaluate("grad", grad, x[1:2], (1, d))
    if np.linalg.norm(alone[0] - g[1]) > 1e-6 * np.linalg.norm(g[1]):
        raise InputError("[target] grad must give each row a result that depends on that row alone")
    if convex and np.sum((g - g.mean(axis=0)) * (x - x.mean(axis=0))) < 0:
        raise InputError("[target] grad falls as x rises, although m > 0: it must be ∇f, which is -∇ log p")
    if potential is None:
        return
    # A random direction sees every coordinate's error; the gradient's own would miss some and dwarf others.
    direction = scale * random.standard_normal(x.shape)
    stated = np.sum(g * direction, axis=1)
    errors = []
    for step in (1e-3, 1e-5):  # one is limited by curvature, the other by rounding
        up, down = (_evaluate("potential", potential, x + s * direction, (len(x),)) for s in (step, -step))
        errors.append(np.linalg.norm((up - down) / (2 * step) - stated))
    size = np.linalg.norm(g) * scale
    if min(errors) > 1e-4 * size:
        raise InputError(
            f"[target] grad is not the gradient of potential for d = {d}: "
            f"they differ by {min(errors) / max(float(size), 1e-300):.2g} of its size"
        )
