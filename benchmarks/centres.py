"""What taking draws from centres does to estimates, beside evaluating every draw of the same chains.

Usage: python benchmarks/centres.py
"""

import sys
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np

from timing import markdown
from ubusweep.estimators.features import general

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from in_memory import InMemory
from models import model

GRADIENTS = {  # each with its L
    "x + 9 tanh x": (10, lambda x: x + 9 * np.tanh(x)),
    "x + tanh 49x": (50, lambda x: x + np.tanh(49 * x)),
    "x + 9 max(x - 0.3, 0)": (10, lambda x: x + 9 * np.maximum(x - 0.3, 0)),
    "x + clip(49x, -1, 1)": (50, lambda x: x + np.clip(49 * x, -1, 1)),
}
REPEATS = {2: 16, 8: 16, 500: 1}  # by d


def estimates(target):
    """The values and their standard errors, at the largest step and least friction that use centres."""
    cells = product(("ubu", "bub"), ((d, repeat) for d, count in REPEATS.items() for repeat in range(count)))
    results = (
        InMemory(target, d, 0.549, scheme, {"gamma": 1.51}).estimate(range(8 * repeat, 8 * repeat + 8))
        for scheme, (d, repeat) in cells
    )
    return np.array([(each["w2"], each["w2_se"]) for result in results for each in result.values()]).T


if __name__ == "__main__":
    rows = []
    for name, (L, grad) in GRADIENTS.items():
        w2, se = estimates(target := model(L=L, mode=0, grad=grad))
        with patch.object(general, "_EXACT_EVERY", 1):
            full, full_se = estimates(target)
        moves, widths = np.nanpercentile([abs(w2 - full) / full_se, se / full_se], [50, 100], axis=1).T
        resolved = f"{np.isfinite(w2).sum()}, {np.isfinite(full).sum()}"
        rows.append([name, resolved, *(f"{median:.2f}, {most:.2f}" for median, most in (moves, widths))])
    print(markdown(["Gradient", "Resolved: from centres, in full", "Move, in se", "Ratio of se"], rows))
