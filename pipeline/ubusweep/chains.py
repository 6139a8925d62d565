"""Starting chains on a target."""

from collections.abc import Sequence

from ubusweep.kernels.coupling import Coupling
from ubusweep.kernels.stepping import Ensemble
from ubusweep.targets import Target
from ubusweep.targets.separable import SeparableTarget


def start_chains(
    target: Target, coupling: Coupling, streams: Sequence[bytes], chains: int, coordinates: range
) -> Ensemble:
    """Coupled chains at rest at the mode. Only a separable target can be run on part of its coordinates."""
    gradient = (
        target.lane_gradient(len(streams) * chains, coordinates)
        if isinstance(target, SeparableTarget)
        else target.gradient_function
    )
    ensemble = Ensemble(coupling, gradient, streams, chains, coordinates)
    ensemble.place(0.0, target.mode[coordinates.start : coordinates.stop])
    return ensemble
