"""The standard plots. Each draws on `ax`, or on new axes, and returns them for restyling.

Each takes a store or its path, one `metric`, and the ranges of `ubusweep.refit`; a fit that is drawn is
that of the values drawn. One scheme gives a series for each value of the other axis. Several give a series
each, at the value of that axis which the title names. Only `traces` reads trajectories.
"""

from ubusweep.plot.beside_theory import accuracy, bounds, local_slopes
from ubusweep.plot.curves import distance, traces
from ubusweep.plot.power_laws import against_d, against_h, collapse, compare, cost, steps_to_epsilon

__all__ = [
    "accuracy",
    "against_d",
    "against_h",
    "bounds",
    "collapse",
    "compare",
    "cost",
    "distance",
    "local_slopes",
    "steps_to_epsilon",
    "traces",
]
