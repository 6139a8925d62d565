"""Everything between two gradients is linear, so it is merged into one stage with as few normals as can be.

A gradient reads x alone. A stage therefore draws only the noise that reaches x, with the part of v's noise
that this reveals, and the rest stays owed until the period ends. In law this is exact. It takes about one
normal for each gradient, where the flows as written take four.
"""

from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import lru_cache

import numpy as np

from ubusweep.kernels.coupling import Coupling
from ubusweep.metrics import Array

_DEPENDENT = 1e-11  # a smaller share of new noise is rounding; leaving it out changes a variance by 1e-22
_NEGLIGIBLE = 1e-15


@dataclass
class Stage:
    """(v, x) of one level becomes matrix·(v, x) + kick·(its last gradient) + weights·normals.

    It comes before the gradient numbered `round` in the step numbered `step`. A `view` changes nothing:
    it gives the state as it is when that step starts.

    `by_increment` has weights on the increments of the steps that it names. For a level with a mirror, their
    sum less the level's noise is the mirror's. For any other level, their sum is its noise.
    """

    level: int
    noise: Array
    matrix: Array = field(default_factory=lambda: np.eye(2))
    kick: Array = field(default_factory=lambda: np.zeros(2))
    weights: Array = field(default_factory=lambda: np.zeros((2, 0)))
    by_increment: dict[int, Array] = field(default_factory=dict)
    step: int = 0
    round: int = 0
    time: Fraction = Fraction(0)
    view: bool = False


@dataclass(frozen=True)
class Period:
    """A run of steps that starts and ends with no noise owed.

    The first `normals` rows of `basis` are the normals that drive it, in terms of those behind the Brownian
    path. Views use further ones, from a separate stream, so that looking does not change the chain.
    Where there are mirrors, `increments` has each step's in terms of the normals. Reflection keeps those and
    negates all else, so a mirror's stages need no weights of their own, except for views.
    """

    stages: list[Stage]
    basis: Array
    normals: int
    increments: Array


def _without_rounding(weights: Array, noise: Array) -> Array:
    return np.asarray(weights * (abs(weights) > _NEGLIGIBLE * np.linalg.norm(noise, axis=1, keepdims=True)))


class _Basis:
    """Orthonormal directions in the space of the path's normals, added as stages need them."""

    def __init__(self, size: int) -> None:
        self._rows = np.zeros((size, size))
        self.size = 0

    @property
    def rows(self) -> Array:
        return self._rows[: self.size]

    def include(self, noise: Array) -> None:
        rest = noise
        for _ in range(2):  # once leaves it short of orthogonal when most of it cancels
            rest = rest - (self.rows @ rest) @ self.rows
        if np.linalg.norm(rest) > _DEPENDENT * np.linalg.norm(noise):
            self._rows[self.size] = rest / np.linalg.norm(rest)
            self.size += 1

    def settle(self, stage: Stage, owed: Array, velocity_too: bool) -> Array:
        """Give the stage its weights, and return the noise still owed after it."""
        noise = stage.matrix @ owed + stage.noise
        self.include(noise[1])
        if velocity_too:
            self.include(noise[0])
        weights = noise @ self.rows.T
        stage.weights = _without_rounding(weights, noise)
        rest = (noise - weights @ self.rows) * [[1], [0]]
        # Where x reveals all of v's noise, as in BAOAB, what rounding leaves must not cost a normal.
        return rest * (np.linalg.norm(rest) > _DEPENDENT * np.linalg.norm(noise[0]))


def _merge_flows(coupling: Coupling, level: int, steps: int, views: bool) -> list[Stage]:
    moves = coupling.moves[level]
    width = moves[0].noise.shape[1]
    position_flows = sum(move.letter in "uae" for move in moves)
    moved = [move.letter for move in moves if move.letter != "o"][-1] != "b"  # since the last gradient
    stages, stage, time = [], Stage(level, np.zeros((2, width * steps))), Fraction(0)
    for step in range(steps):
        if views and step:
            stages.append(replace(stage, noise=stage.noise.copy(), step=step, time=time, view=True))
        gradients = 0
        for letter, flow, noise in moves:
            if letter in "be" and moved:
                stages.append(replace(stage, step=step, round=gradients, time=time))
                stage, moved, gradients = Stage(level, np.zeros_like(stage.noise)), False, gradients + 1
            stage.matrix, stage.kick = flow.matrix @ stage.matrix, flow.matrix @ stage.kick + flow.kick
            stage.noise = flow.matrix @ stage.noise
            stage.noise[:, step * width : (step + 1) * width] += noise
            if letter in "uae":
                moved, time = True, time + Fraction(1, position_flows)
    return [*stages, replace(stage, step=steps, time=time)]


def _use_increments(stage: Stage, increments: Array, has_mirror: bool) -> None:
    """Set `by_increment`, for a mirror or in place of the weights. Only the last two steps have a share."""
    first, weights = max(stage.step - 1, 0), stage.weights
    near = increments[first : stage.step + 1]
    shares = _without_rounding(weights @ near[:, : weights.shape[1]].T, weights)
    rest = np.pad(weights, ((0, 0), (0, near.shape[1] - weights.shape[1]))) - shares @ near
    if has_mirror:
        shares *= 2
    elif (np.linalg.norm(rest, axis=1) <= _DEPENDENT * np.linalg.norm(weights, axis=1)).all():
        stage.weights = weights[:, :0]
    else:
        return
    stage.by_increment = {step: share for step, share in enumerate(shares.T, first) if share.any()}


@lru_cache(maxsize=16)
def plan_period(coupling: Coupling, steps: int, views: bool = False) -> Period:
    """The stages of all levels over that many steps, with a view after each inner step if asked for."""
    levels = range(len(coupling.levels))
    stages = [stage for level in levels for stage in _merge_flows(coupling, level, steps, views)]
    stages.sort(key=lambda stage: stage.time)  # in order of time, each stage uses only recent normals
    basis = _Basis(stages[0].noise.shape[1])
    owed = [np.zeros_like(stages[0].noise) for _ in levels]
    increments = np.kron(np.eye(steps if coupling.mirrors else 0, steps), coupling.increment).astype(float)
    waiting, settled, ended = [], [], 0
    for stage in stages:
        if stage.view:
            waiting.append((stage, owed[stage.level]))
        elif stage.level in coupling.mirrors:
            plain = owed[coupling.mirrors[stage.level]]
            owed[stage.level] = 2 * plain @ increments.T @ increments - plain
        else:
            # Known any sooner, an increment would tie each of its step's stages to all the normals before.
            for increment in increments[ended : stage.step]:
                basis.include(increment)
            ended = max(ended, stage.step)
            owed[stage.level] = basis.settle(stage, owed[stage.level], velocity_too=stage.step == steps)
            settled.append(stage)
    normals, increments = basis.size, _without_rounding(increments @ basis.rows.T, increments)
    for stage in settled if coupling.mirrors else ():
        _use_increments(stage, increments, stage.level in coupling.mirrors.values())
    for stage, owed_then in waiting:
        basis.settle(stage, owed_then, velocity_too=True)
    return Period(stages, basis.rows, normals, increments)
