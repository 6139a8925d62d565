"""The two norms in which distances are measured, as 2×2 blocks on one coordinate's (v, x)."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

METRICS = ("P", "x")
WEIGHTS: dict[str, Array] = {
    "P": np.array([[1.0, 1.0], [1.0, 2.0]]),  # equation (8) of Paulin and Whalley
    "x": np.array([[0.0, 0.0], [0.0, 1.0]]),
}
