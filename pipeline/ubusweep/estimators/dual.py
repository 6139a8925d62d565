"""The Kantorovich dual restricted to features: W² = bᵀG⁻¹b, to second order in the bias.

b is the shift in the features' means from the target to the chain, and G the mean inner product of their
gradients, midway between the two. Products of b are taken between different seeds only, so that noise does
not square into a positive floor.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ubusweep.estimators.jackknife import Estimate, jackknife, leave_out_means
from ubusweep.metrics import Array

# Below this share of its features' size, a combination is rounding or the error of a finite difference.
_COLLINEAR = 1e-9


class System(NamedTuple):
    """Each seed's part in the estimate, for one metric."""

    shifts: Array
    """(seed, contrast, group, feature)"""
    grams: Array
    """(seed, side, group, feature, feature)"""
    linear: Array
    """(seed, contrast): the linear terms' squared distance, as this seed's product with the others' mean"""

    def restricted(self, features: NDArray[np.bool_]) -> System:
        return System(self.shifts[..., features], self.grams[..., features, :][..., features], self.linear)


class Solution(NamedTuple):
    squares: list[Estimate]
    """Each contrast's squared distance."""
    projections: Array
    """(seed, contrast): each contrast's shift in the feature that best shows the first."""
    asymmetry: float
    """The mean square of the relative change in width from one side to the other, where mass moves."""

    @property
    def linearisation_loss(self) -> float:
        """The share by which the estimate falls short, exactly so for quadratics and normals on a line."""
        return float(np.sqrt(2 / (1 + np.sqrt(1 - min(self.asymmetry, 1)))) - 1)


def _whitening(gram: Array) -> Array:
    """For each group, the combinations that make G the identity. Those that G cannot tell from 0 are 0."""
    size = np.sqrt(np.maximum(np.einsum("gkk->gk", gram), 0))
    scale = np.divide(1, size, out=np.zeros_like(size), where=size > 0)[..., None]
    values, vectors = np.linalg.eigh(gram * scale * scale.swapaxes(1, 2))
    kept = values > _COLLINEAR
    return np.asarray(scale * vectors * (kept / np.sqrt(np.where(kept, values, 1)))[:, None])


def solve(system: System) -> Solution:
    """Needs three seeds. The jackknife covers G too."""
    seeds, contrasts, _, size = system.shifts.shape
    whitening = _whitening(system.grams.mean(axis=(0, 1)))
    shifts = system.shifts.transpose(2, 0, 1, 3) @ whitening[:, None]  # (group, seed, contrast, feature)
    grams = whitening.swapaxes(1, 2) @ system.grams @ whitening
    # The ridge fills the dropped combinations, and any that only one seed has seen.
    inverses = np.linalg.inv(leave_out_means(grams.mean(axis=1)) + _COLLINEAR * np.eye(size))

    squares = []
    for contrast in range(contrasts):
        own = np.concatenate([np.zeros_like(shifts[None, :, 0, 0]), shifts[:, :, contrast].swapaxes(0, 1)])
        others = own.sum(axis=0) - own  # row 0 leaves no seed out
        same_seed = np.einsum("sgk,sgl->gkl", own, own)
        pairs = (
            np.einsum("sgk,sgk->s", (inverses @ others[..., None])[..., 0], others)
            + np.einsum("sgk,sgk->s", (inverses @ own[..., None])[..., 0], own)
            - np.einsum("sgkl,gkl->s", inverses, same_seed)
        )
        linear = system.linear[:, contrast]
        whole = pairs[0] / (seeds * (seeds - 1)) + linear.mean()
        left_out = pairs[1:] / ((seeds - 1) * (seeds - 2)) + (linear.sum() - 2 * linear) / (seeds - 2)
        squares.append(jackknife(whole, left_out))

    best = shifts[:, :, 0].mean(axis=1)
    changes = ((grams[:, 0] - grams[:, 1]) @ best[..., None]).reshape(seeds, -1) / 2
    between_seeds = (np.sum(changes.sum(axis=0) ** 2) - np.sum(changes**2)) / (seeds * (seeds - 1))
    asymmetry = max(between_seeds, 0) / max(np.sum(best**2), squares[0].value, np.finfo(float).tiny)
    return Solution(squares, np.einsum("gsck,gk->sc", shifts, best), float(asymmetry))


def remove_linear_terms(shifts: Array, grams: Array, cross: Array, mixing: Array, weights: Array) -> System:
    """The system left when the 2d linear features are solved for in closed form.

    `cross[s]` holds the inner products of seed s's vectors with the other seeds' means of them: first the
    base vectors, then the shifts in (v, x) of each contrast. `weights` is the metric's 2×2 block.
    """
    seeds, vectors = len(cross), mixing.shape[-1]
    symmetric = (cross + cross.swapaxes(1, 2)) / 2
    # A product of two means feels each seed through both factors; these values carry that to the jackknife.
    influence = 2 * symmetric - symmetric.mean(axis=0)
    with_states = influence[:, :vectors, vectors:].reshape(seeds, vectors, -1, 2)
    states = symmetric[:, vectors:, vectors:].reshape(seeds, shifts.shape[1], 2, shifts.shape[1], 2)
    explained = np.einsum(
        "kia,ij,ljb,sab->skl",
        mixing,
        np.linalg.pinv(weights),
        mixing,
        influence[:, :vectors, :vectors],
        optimize=True,
    )
    return System(
        shifts - np.einsum("kia,saci->sck", mixing, with_states)[:, :, None],
        grams - explained[:, None, None],
        np.einsum("scicj,ij->sc", states, weights),
    )
