"""Starting chains on a target."""

from collections.abc import Sequence

from ubusweep.kernels.coupling import Coupling
from ubusweep.kernels.stepping import Ensemble
from ubusweep.targets import Target
from ubusweep.targets.separable import SeparableTarget, of_copies


def start_chains(
    target: Target,
    coupling: Coupling,
    streams: Sequence[bytes],
    chains: int,
    coordinates: range,
    shared: bool = False,
) -> Ensemble:
    """Coupled chains at rest at the mode.

    Coordinates past d are those of further copies of the target. Only a separable one can be run in part.
    """
    gradient = (
        target.lane_gradient(len(streams) * chains, coordinates)
        if isinstance(target, SeparableTarget)
        else target.gradient_function
    )
    ensemble = Ensemble(coupling, gradient, streams, chains, coordinates, target.d, shared)
    ensemble.place(0.0, of_copies(target.mode, coordinates))
    return ensemble
