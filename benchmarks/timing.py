"""Timing on one core."""

import os
import time


def use_one_core():
    """Call before any library starts its threads. Child processes inherit it."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # so that BLAS picks its best kernel
        os.environ.pop(name, None)


def best_time(function, repeats=3):
    """The least CPU time of some calls, after one that may compile. Brief ones go on for 50 ms."""
    function()
    times = []
    while len(times) < repeats or sum(times) < 0.05:
        start = time.process_time()
        function()
        times.append(time.process_time() - start)
    return min(times)


def figure(value):
    """Three digits, with no exponent."""
    return f"{float(f'{value:.3g}'):,g}"


def markdown(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)
