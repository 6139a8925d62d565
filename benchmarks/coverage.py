"""How often the 95% intervals hold the truth, over independent repeats of small studies.

Usage: python benchmarks/coverage.py [REPEATS]
"""

import sys
from pathlib import Path

from timing import markdown

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from repeats import coverage

SMALL, LARGE, STEPS = (4, 16), (500, 2000), (0.5, 0.25, 0.125)
CASES = [
    ("gaussian", "ubu", SMALL, STEPS),
    ("gaussian", "baoab", SMALL, STEPS),
    ("gaussian", "ee", SMALL, STEPS),
    ("product", "ubu", SMALL, STEPS),
    ("gradient only", "ubu", SMALL, STEPS),
    ("gaussian", "ubu", LARGE, STEPS),
    ("gaussian", "ubu", LARGE, (0.16, 0.11, 0.08)),
    ("product", "ubu", LARGE, STEPS),
    ("gradient only", "ubu", LARGE, STEPS[:2]),
]

if __name__ == "__main__":
    rows, repeats = [], int(sys.argv[1]) if sys.argv[1:] else 200
    for target, scheme, dimensions, steps in CASES:
        found = coverage(target, scheme, dimensions, steps, repeats)
        cells = (f"{covered:.0%}, {width:.1f}×" for covered, width in found.values())
        rows.append(
            [
                target,
                scheme,
                " and ".join(f"{d:,}" for d in dimensions),
                f"{min(steps)} to {max(steps)}",
                *cells,
            ]
        )
        print(rows[-1], file=sys.stderr, flush=True)
    print(markdown(["Target", "Scheme", "d", "h", *found], rows))
