"""The bias of a scheme on one coordinate of the product target, from its stationary density on a grid.

Nothing is sampled. Each flow acts on the density through Fourier transforms on a periodic box that is wide
enough for the density to vanish at its edges, and GMRES finds the fixed point of the step. Throughout,
u = v/√c is the velocity in standard deviations, and arrays on the grid hold cell masses with axes (u, x).
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.polynomial.hermite_e import hermevander
from scipy import fft, linalg, optimize, special
from scipy.interpolate import CubicSpline
from scipy.sparse.linalg import LinearOperator, gmres

P_INVERSE = np.array([[2.0, -1.0], [-1.0, 1.0]])
BOX_DEPTH = 40.0  # the box ends where the target's log density has fallen by this much
QUANTILE_REACH = 5.2  # in normal scores; the tails beyond hold 2e-7 of the mass
WEIGHT_FLOOR = 1e-9  # of the peak density; keeps the Poisson solve from amplifying rounding in the tails
BULK = 1e-5  # of the peak density; below it the solve does not determine second derivatives


@dataclass(frozen=True)
class Model:
    """One coordinate of the product target, and the dynamics that sample it."""

    m: float
    L: float
    sharpness: float
    shift: float
    gamma: float
    c: float

    def potential(self, x):
        z = self.sharpness * (x - self.shift)
        return self.m * x**2 / 2 + (self.L - self.m) / self.sharpness**2 * np.logaddexp(z, -z)

    def gradient(self, x):
        return self.m * x + (self.L - self.m) / self.sharpness * np.tanh(self.sharpness * (x - self.shift))

    def support(self):
        """The two positions at which the potential is BOX_DEPTH above its minimum."""
        mode = optimize.brentq(self.gradient, -abs(self.shift) - 1, abs(self.shift) + 1)
        level = self.potential(mode) + BOX_DEPTH
        reach = 2 * math.sqrt(BOX_DEPTH / self.m)
        return [optimize.brentq(lambda x: self.potential(x) - level, mode, mode + s) for s in (-reach, reach)]


class Axis:
    """A periodic grid that resolves waves up to the given wavenumber."""

    def __init__(self, low, high, wavenumber):
        self.size = fft.next_fast_len(math.ceil((high - low) * wavenumber / math.pi), real=True)
        self.points, self.spacing = np.linspace(low, high, self.size, endpoint=False, retstep=True)
        self.length = high - low
        self.waves = 2 * math.pi * fft.fftfreq(self.size, self.spacing)
        self.half_waves = 2 * math.pi * fft.rfftfreq(self.size, self.spacing)


class PhaseSpace:
    """A grid in (u, x), and the flows as linear maps of the masses on it."""

    def __init__(self, model, h, stretch, refinement):
        """`stretch` is the factor by which a flow may widen the velocities before it narrows them again."""
        self.model = model
        # The Gaussian core and the poles of tanh each set a wavenumber; drifts carry the poles' over to u.
        bend = 12 * model.sharpness
        wavenumber = math.hypot(9 * math.sqrt(model.L) * stretch, bend)
        widening = math.sqrt(refinement)
        low, high = model.support()
        margin = (widening - 1) * (high - low) / 4
        reach = math.sqrt(2 * BOX_DEPTH) * stretch * widening
        self.x = Axis(low - margin, high + margin, refinement * wavenumber)
        self.u = Axis(-reach, reach, refinement * (9 + h * math.sqrt(model.c) * bend / 2))

    def target(self):
        energy = self.u.points[:, None] ** 2 / 2 + self.model.potential(self.x.points)
        return special.softmax(-energy)

    def flow(self, letter, t):
        """The maps that make up one flow over a time t, in the order applied."""
        gamma, c = self.model.gamma, self.model.c
        E, F = math.exp(-gamma * t), -math.expm1(-gamma * t) / gamma
        var_u, cov = 1 - E**2, math.sqrt(c) * gamma * F**2
        var_x = 2 * c / gamma * (t - 2 * F + var_u / (2 * gamma))
        match letter:
            case "a":
                return [self.drift(t)]
            case "b":
                return [self.kick(t)]
            case "o":
                return [self.damp(E, var_u, 0, 0)]
            case "u":
                return [self.drift(F), self.damp(E, var_u, cov, var_x)]
            case "e":
                # Kicking before the damping takes F/E, and the slide undoes that kick's excess effect on x.
                slide = self.slide(c * (F**2 / E - (t - F) / gamma))
                return [self.kick(F / E), slide, *self.flow("u", t)]
        raise ValueError(f"unknown flow {letter!r}")

    def drift(self, t):
        """x += tv."""
        phase = np.exp(-1j * t * math.sqrt(self.model.c) * np.outer(self.u.points, self.x.half_waves))
        return lambda mass: fft.irfft(phase * fft.rfft(mass), self.x.size)

    def kick(self, t):
        """v -= tc∇f(x)."""
        force = math.sqrt(self.model.c) * self.model.gradient(self.x.points)
        phase = np.exp(1j * t * np.outer(self.u.half_waves, force))
        return lambda mass: fft.irfft(phase * fft.rfft(mass, axis=0), self.u.size, axis=0)

    def slide(self, amount):
        """x += amount·∇f(x)."""
        moved = self.x.points + amount * self.model.gradient(self.x.points) - self.x.points[0]
        matrix = fft.irfft(np.exp(-1j * np.outer(moved, self.x.half_waves)), self.x.size)
        return lambda mass: mass @ matrix

    def damp(self, E, var_u, cov, var_x):
        """u *= E, then Gaussian noise of that covariance is added to (u, x)."""
        ku, kx = self.u.waves[:, None], self.x.half_waves
        shrink = np.exp(-1j * ku * (E * self.u.points - self.u.points[0]))
        blur = np.exp(-(var_u * ku**2 + 2 * cov * ku * kx + var_x * kx**2) / 2)
        return lambda mass: fft.irfft2(blur * (shrink @ fft.rfft(mass)), mass.shape)


def stationary_masses(scheme, h, model, refinement=1):
    """The grid, and on it the scheme's stationary law after a complete step."""
    word = "e" if scheme == "ee" else scheme
    kick_time = math.expm1(model.gamma * h) / model.gamma if scheme == "ee" else 0
    space = PhaseSpace(model, h, math.sqrt(1 + model.c * model.L * kick_time**2), refinement)
    step = [part for letter in word for part in space.flow(letter, h / word.count(letter))]
    # Several steps at a time damp the fast modes, which keeps the Krylov space small.
    stride = step * math.ceil(1 / h)
    target = space.target()

    def residual(flat):
        mass = flat.reshape(target.shape)
        for part in stride:
            mass = part(mass)
        return flat - mass.ravel()

    # The operator is singular, but not on changes of zero total mass, and GMRES never leaves those.
    operator = LinearOperator((target.size, target.size), residual, dtype=float)
    change, failed = gmres(
        operator, -residual(target.ravel()), rtol=1e-10, atol=1e-15, restart=300, maxiter=2
    )
    mass = target + change.reshape(target.shape)
    if failed or max(abs(mass[0]).sum(), abs(mass[:, 0]).sum()) > 1e-9:
        raise ArithmeticError(f"the stationary density of {scheme} at h = {h} does not fit the grid")
    return space, mass


def quantiles(axis, mass, scores):
    """The quantiles of a law on the axis, at the probabilities with these normal scores."""
    size = 8 * axis.size
    spectrum = fft.rfft(mass)
    integral = np.r_[0, spectrum[1:] / (1j * axis.half_waves[1:])]
    ripple = fft.irfft(integral, size) * size / axis.length
    fraction = np.arange(size) / size
    known = special.ndtri(spectrum[0].real * fraction + ripple - ripple[0])
    inside = abs(known) < scores[-1] + 0.2
    return CubicSpline(known[inside], axis.points[0] + axis.length * fraction[inside])(scores)


def position_distance(space, mass):
    """W2 between the position marginals: in one dimension the best coupling matches quantiles."""
    scores = np.linspace(-QUANTILE_REACH, QUANTILE_REACH, 2001)
    biased, exact = (quantiles(space.x, law.sum(axis=0), scores) for law in (mass, space.target()))
    return math.sqrt(special.softmax(-(scores**2) / 2) @ (biased - exact) ** 2)


def phase_distance(space, mass, refinement=1):
    """W2 in the P norm, as the H⁻¹ norm of the difference weighted by the midpoint density ρ.

    That is the energy of ψ in -div(ρ P⁻¹ ∇ψ) = difference, solved by Galerkin's method on Hermite
    polynomials in u times cosines in x. `curvature_term` removes its relative error of second order.
    """
    target = space.target()
    weight = (mass.clip(0) + target) / 2 + WEIGHT_FLOOR * target.max(axis=1, keepdims=True)
    degrees = np.arange(round(10 * refinement))
    hermite = hermevander(space.u.points, degrees[-1]) / np.sqrt(special.factorial(degrees))
    hermite_slope = np.roll(hermite, 1, axis=1) * np.sqrt(degrees / space.model.c)
    waves = np.arange(space.x.size // 2) * math.pi / space.x.length
    angle = np.outer(space.x.points - space.x.points[0], waves)
    cosine, cosine_slope = np.cos(angle), -waves * np.sin(angle)
    partials = [(hermite_slope, cosine), (hermite, cosine_slope)]

    def products(first, second):
        over_u = np.einsum("ui,uj,ux->ijx", first[0], second[0], weight, optimize=True)
        blocks = (first[1].T * over_u[:, :, None, :]) @ second[1]
        return blocks.transpose(0, 2, 1, 3).reshape(degrees.size * waves.size, -1)

    gram = sum(P_INVERSE[i, j] * products(partials[i], partials[j]) for i, j in np.ndindex(2, 2))
    load = (hermite.T @ (mass - target) @ cosine).ravel()
    # The first function is the constant, which has no gradient.
    psi = np.r_[0, linalg.cho_solve(linalg.cho_factor(gram[1:, 1:]), load[1:])]
    slope = np.array([in_u @ psi.reshape(degrees.size, -1) @ in_x.T for in_u, in_x in partials])
    return math.sqrt(load @ psi + curvature_term(space, mass, slope))


def curvature_term(space, mass, slope):
    """What the H⁻¹ norm lacks of W2², to fourth order in the bias, given ∇ψ as an array (2, u, x).

    Carrying ψ half a unit of time each way by the Hamilton-Jacobi equation gives a pair of Kantorovich
    potentials. With a = P⁻¹∇ψ and g = ∇(a·∇ψ/2), their value exceeds the H⁻¹ norm's square by
    ∫a·g difference/6 - ∫g·P⁻¹g ρ/12.
    """
    target = space.target()
    move = np.tensordot(P_INVERSE, slope, 1)
    spacings = math.sqrt(space.model.c) * space.u.spacing, space.x.spacing
    bend = np.array(np.gradient((move * slope).sum(axis=0) / 2, *spacings))
    turn = np.tensordot(P_INVERSE, bend, 1)
    integrand = bend * (move * (mass - target) / 6 - turn * (mass + target) / 24)
    return integrand[:, target > BULK * target.max()].sum()


@cache
def product_bias(scheme, h, m, L, sharpness, shift, gamma=2, c=None, refinement=1):
    """The scheme's W2 bias at d = 1 in the metrics "P" and "x"; multiply by √d.

    "x" is exact to the grid's accuracy. "P" keeps a relative error of fourth order in the bias: with the
    default dynamics and m = L it is below 0.03% for splittings at h = 1, and just above that for `ee`.
    A `refinement` above 1 makes the grid finer and wider and the basis larger, to check convergence.
    """
    model = Model(m, L, sharpness, shift, gamma, 1 / L if c is None else c)
    space, mass = stationary_masses(scheme, h, model, refinement)
    return {"P": phase_distance(space, mass, refinement), "x": position_distance(space, mass)}
