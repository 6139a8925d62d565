"""Timing on one core."""

import os
import time


def use_one_core():
    """Call before any library starts its threads. Child processes inherit it."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # so that BLAS picks its best kernel
        os.environ.pop(name, None)


def _cpu_seconds(function):
    start = time.process_time()
    function()
    return time.process_time() - start


def best_times(functions, repeats=3):
    """The least CPU time of some calls of each, after one that may compile. Brief ones go on for 50 ms.

    They take turns, so that a slow spell of the machine falls on all of them.
    """
    for function in functions:
        function()
    rounds = []
    while len(rounds) < repeats or sum(map(sum, rounds)) < 0.05:
        rounds.append([_cpu_seconds(function) for function in functions])
    return [min(times) for times in zip(*rounds, strict=True)]


def best_time(function, repeats=3):
    return best_times([function], repeats)[0]


def figure(value):
    """Three digits, with no exponent."""
    return f"{float(f'{value:.3g}'):,g}"


def markdown(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)
