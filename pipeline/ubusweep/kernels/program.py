"""Stages as tables of instructions, which the one stepping loop carries out for any scheme."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ubusweep.kernels.coupling import Coupling
from ubusweep.kernels.stages import Period, Stage, plan_period
from ubusweep.metrics import Array

# An instruction is (code, a, b, first term, count, count of increments). A stage counts its terms of normals,
# and those of `Stage.by_increment` follow them.
NOISE = 0  # `count` pairs from stream a, in rows from b on with first members first; or one `SHARED` row
PASSING_NOISE = 1  # the same, for a shared normal of stream 0 whose one use is as the next stage's only term
SIDE_STREAM = 2  # derive stream 1 from stream 0
INCREMENT = 3  # a step's, from `count` terms, to row a of the increments
STAGE = 4  # on row a of the state, and on its mirror if that is a later row b
RECORD = 5  # the same, but written to level b of the current draw
GRADIENT = 6  # number b of its period, for the first a rows of the state. Lower codes treat each lane apart
NEXT_DRAW = 7

INCREMENT_ROWS = 2  # steps take turns at them, since a stage needs its own step's and the one before

# How many normals of a lane one instruction makes. `PAIR` and `BURST` give the same normals.
SHARED = 1  # lanes take turns at their streams
PAIR = 2
BURST = 8  # only for lanes in one short block, whose passes would otherwise be spent starting and ending

_PERIOD_STEPS = 16
_PERIOD_GRADIENTS = 256  # planning takes time cubic in this


class Piece(NamedTuple):
    """A period of `steps`, with a draw after each step in `draws`, and left off after the last if `final`."""

    steps: int
    draws: tuple[int, ...] = ()
    final: bool = False


class Program(NamedTuple):
    """Each row of `segments` is (first instruction, last instruction, repeats).

    It makes up to `batch` normals of a lane at once. Its noise is `fleeting` if no normal or increment has
    to outlast a gradient or a draw.
    """

    segments: NDArray[np.int64]
    instructions: NDArray[np.int64]
    coefficients: Array
    term_rows: NDArray[np.int64]
    term_weights: Array
    normal_rows: int
    batch: int
    fleeting: bool

    def unrolled(self) -> Program:
        """As one segment, so that a period's last stage shares a pass with the next one's first."""
        order = np.concatenate([np.tile(np.arange(*span), repeats) for *span, repeats in self.segments])
        return self._replace(
            segments=np.array([[0, len(order), 1]]),
            instructions=self.instructions[order],
            coefficients=self.coefficients[order],
        )


@lru_cache(maxsize=256)
def period_steps(coupling: Coupling) -> int:
    gradients = sum(level.gradients_per_step for level in coupling.levels)
    return max(1, min(_PERIOD_STEPS, _PERIOD_GRADIENTS // gradients))


def state_rows(coupling: Coupling) -> list[int]:
    """Each level's row in the state. Busy levels come first, so one call takes all that need a gradient."""
    levels = range(len(coupling.levels))
    order = sorted(levels, key=lambda level: -coupling.levels[level].gradients_per_step)
    return [order.index(level) for level in levels]


def advance(coupling: Coupling, steps: int, draw: bool = False) -> list[tuple[Piece, int]]:
    """Pieces, with their repeats, that take that many steps and then perhaps a draw."""
    whole = period_steps(coupling)
    periods, last = divmod(steps - 1, whole)
    return [(Piece(whole), periods), (Piece(last + 1, (last + 1,) if draw else ()), 1)] if steps else []


def observe(coupling: Coupling, draws: NDArray[np.int64]) -> list[tuple[Piece, int]]:
    """Pieces that draw after each of those steps, from a path that does not depend on which they are."""
    whole, done = period_steps(coupling), 0
    pieces: list[tuple[Piece, int]] = []
    for period, steps in itertools.groupby(draws.tolist(), lambda step: (step - 1) // whole):
        inner = tuple(step - period * whole for step in steps)
        if period > done:
            pieces.append((Piece(whole), period - done))
        piece, done = Piece(whole, inner, final=period * whole + inner[-1] == draws[-1]), period + 1
        pieces.append((piece, pieces.pop()[1] + 1 if pieces and pieces[-1][0] == piece else 1))
    return pieces


def in_portions(
    pieces: Sequence[tuple[Piece, int]], lengths: Iterator[int], drawing: int
) -> Iterator[list[tuple[Piece, int]]]:
    """The same pieces, in lists of at most those `lengths` in periods, of which at most `drawing` draw."""
    portion, room, left = [], next(lengths), drawing
    for piece, count in pieces:
        while count:
            portion.append((piece, taken := min(count, room, left if piece.draws else room)))
            count, room, left = count - taken, room - taken, left - taken * bool(piece.draws)
            if not (room and left):
                yield portion
                portion, room, left = [], next(lengths), drawing
    if portion:
        yield portion


def assemble(
    coupling: Coupling, pieces: Sequence[tuple[Piece, int]], repeats: int = 1, batch: int = PAIR
) -> Program:
    """The program that runs those pieces in turn, all of them `repeats` times over."""
    distinct = tuple(dict.fromkeys(piece for piece, count in pieces if count))
    tables, spans = _tables(coupling, distinct, batch)
    segments = np.array([(*spans[piece], count) for piece, count in pieces if count], np.int64)
    return tables._replace(segments=segments[None].repeat(repeats, axis=0).reshape(-1, 3))


@lru_cache(maxsize=256)
def period_words(coupling: Coupling) -> int:
    """How far a whole period takes a lane's own stream."""
    code, *_, count, _ = assemble(coupling, [(Piece(period_steps(coupling)), 1)]).instructions.T
    return 2 * int(count[code == NOISE].sum())


@dataclass
class _Instruction:
    code: int
    a: int = 0
    b: int = 0
    stage: Stage | None = None
    pairs: int = 0
    summed: Array = field(default_factory=lambda: np.zeros(0))
    """An increment's weights on the normals."""

    @property
    def weights(self) -> Array:
        return np.outer([1, 0], self.summed) if self.stage is None else self.stage.weights

    def normals(self) -> list[int]:
        return list(np.flatnonzero(self.weights.any(axis=0)).tolist())


def _in_order(coupling: Coupling, period: Period, piece: Piece) -> list[_Instruction]:
    """A level's gradient is put off until just before its next stage, so no result outlasts the next call."""
    rows, result, last_draw, turns = state_rows(coupling), [], 0, itertools.count()
    rounds = [level.gradients_per_step for level in coupling.levels]
    mirror_of = {level: mirror for mirror, level in coupling.mirrors.items()}

    def staged(stage: Stage) -> _Instruction:
        mirror = mirror_of.get(stage.level)
        return _Instruction(STAGE, rows[stage.level], 0 if mirror is None else rows[mirror], stage)

    def moment(stage: Stage) -> tuple[int, int]:
        return stage.step, -1 if stage.view else stage.round

    for (step, number), group in itertools.groupby(sorted(period.stages, key=moment), moment):
        stages = list(group)
        if number == 0 and step < len(period.increments):
            result.append(_Instruction(INCREMENT, step % INCREMENT_ROWS, summed=period.increments[step]))
        if number >= 0:
            result += [staged(stage) for stage in stages if stage.level not in coupling.mirrors]
        if number >= 0 and step < piece.steps:
            staged_next = sum((number + 1) % max(rounds) < own for own in rounds)
            result.append(_Instruction(GRADIENT, staged_next, next(turns)))
        elif step in piece.draws:
            views = [stage if stage.view else Stage(stage.level, stage.noise) for stage in stages]
            result += [_Instruction(RECORD, rows[view.level], view.level, view) for view in views]
            result.append(_Instruction(NEXT_DRAW))
            last_draw = len(result)
    return result[:last_draw] if piece.final else result


class _Assembler:
    """Collects the tables. Normals are made in groups just before their first use, in rows that are free."""

    def __init__(self, group: int) -> None:
        self.group, self.fleeting = group, True
        self.instructions: list[tuple[int, ...]] = []
        self.coefficients: list[tuple[float, ...]] = []
        self.terms: list[tuple[int, Array]] = []
        self.normal_rows = group

    def add(self, coupling: Coupling, piece: Piece) -> tuple[int, int]:
        views = any(step < piece.steps for step in piece.draws)
        period = plan_period(coupling, piece.steps, views)
        first, instructions = len(self.instructions), _in_order(coupling, period, piece)

        def source(normal: int) -> tuple[int, int, int]:
            side = normal >= period.normals
            return int(side), *divmod(normal - side * period.normals, self.group)

        sources = [[source(normal) for normal in item.normals()] for item in instructions]
        last_use = {(stream, group): index for index, used in enumerate(sources) for stream, group, _ in used}
        made, place = [0, 0], dict[tuple[int, int], int]()
        last = {stream: (group, member) for stream, group, member in sorted(itertools.chain(*sources))}

        def pairs(stream: int, group: int) -> int:
            """The last group stops at the last pair in use, so a period takes the same words in any batch."""
            return (last[stream][1] if group == last[stream][0] else self.group - 1) // 2 + 1

        def row_of(stream: int, group: int, member: int) -> int:
            return place[stream, group] + member // 2 + member % 2 * pairs(stream, group)

        if views:
            self._emit(_Instruction(SIDE_STREAM))
        for index, (instruction, used) in enumerate(zip(instructions, sources, strict=True)):
            place = {key: row for key, row in place.items() if last_use.get(key, -1) >= index}
            self.fleeting &= instruction.code != INCREMENT and (instruction.code < GRADIENT or not place)
            alone = self.group == len(used) == 1 and instruction.code == STAGE and not instruction.b
            for stream, group, _ in used:
                passing = alone and made[stream] == group and last_use[stream, group] == index
                while made[stream] <= group:
                    free = next(row for row in itertools.count(0, self.group) if row not in place.values())
                    code, count = PASSING_NOISE if passing else NOISE, pairs(stream, made[stream])
                    self._emit(_Instruction(code, stream, free, pairs=count))
                    place[stream, made[stream]] = free
                    made[stream] += 1
                    self.normal_rows = max(self.normal_rows, free + self.group)
            self._emit(instruction, [row_of(*normal) for normal in used])
        return first, len(self.instructions)

    def _emit(self, instruction: _Instruction, rows: Sequence[int] = ()) -> None:
        stage = instruction.stage
        self.coefficients.append((0, 0, 0, 0) if stage is None else (*stage.matrix[:, 0], *stage.kick))
        own = list(zip(rows, instruction.weights.T[instruction.normals()], strict=True))
        by_step = {} if stage is None else stage.by_increment
        increments = [(step % INCREMENT_ROWS, weights) for step, weights in by_step.items()]
        counts = instruction.pairs or len(own), len(increments)
        self.instructions.append((instruction.code, instruction.a, instruction.b, len(self.terms), *counts))
        self.terms += own + increments


@lru_cache(maxsize=256)
def _tables(
    coupling: Coupling, pieces: tuple[Piece, ...], batch: int
) -> tuple[Program, dict[Piece, tuple[int, int]]]:
    assembler = _Assembler(batch)
    spans = {piece: assembler.add(coupling, piece) for piece in pieces}
    tables = Program(
        np.zeros((0, 3), np.int64),
        np.array(assembler.instructions, np.int64).reshape(-1, 6),
        np.array(assembler.coefficients, float).reshape(-1, 4),
        np.array([row for row, _ in assembler.terms], np.int64),
        np.array([weights for _, weights in assembler.terms], float).reshape(-1, 2),
        assembler.normal_rows,
        batch,
        assembler.fleeting,
    )
    return tables, spans
