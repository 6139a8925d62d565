"""Textbook answers for one eigenvalue in mpmath: linear solves, matrix powers, traces and quadrature.

The textbook forms cancel, so they are given enough digits that at least 50 survive.
"""

import mpmath as mp

DIGITS = 250
WEIGHTS = {"P": mp.matrix([[1, 1], [1, 2]]), "x": mp.matrix([[0, 0], [0, 1]])}


def trace(matrix):
    return matrix[0, 0] + matrix[1, 1]


def letters(scheme):
    return "e" if scheme == "ee" else scheme


def flow(letter, t, eigenvalue, gamma, c):
    t, eigenvalue, gamma, c = map(mp.mpf, (t, eigenvalue, gamma, c))
    E, k = mp.exp(-gamma * t), c * eigenvalue
    F = (1 - E) / gamma
    matrix = {
        "u": [[E, 0], [F, 1]],
        "e": [[E, -k * F], [F, 1 - k * (t - F) / gamma]],
        "b": [[1, -k * t], [0, 1]],
        "a": [[1, 0], [t, 1]],
        "o": [[E, 0], [0, 1]],
    }[letter]
    noise = mp.zeros(2)
    if letter in "ueo":
        noise[0, 0] = c * (1 - E**2)
    if letter in "ue":
        noise[0, 1] = noise[1, 0] = c * gamma * F**2
        noise[1, 1] = c * (2 * gamma * t - 3 + 4 * E - E**2) / gamma**2
    return mp.matrix(matrix), noise


def flows(scheme, eigenvalue, h, gamma, c):
    word = letters(scheme)
    return [flow(letter, mp.mpf(h) / word.count(letter), eigenvalue, gamma, c) for letter in word]


def chain(maps):
    matrix, noise = mp.eye(2), mp.zeros(2)
    for factor, added in maps:
        matrix, noise = factor * matrix, factor * noise * factor.T + added
    return matrix, noise


def step(scheme, eigenvalue, h, gamma, c):
    return chain(flows(scheme, eigenvalue, h, gamma, c))


def spectral_radius(matrix):
    root = mp.sqrt(trace(matrix) ** 2 - 4 * (matrix[0, 0] * matrix[1, 1] - matrix[0, 1] * matrix[1, 0]))
    return max(abs(trace(matrix) + root), abs(trace(matrix) - root)) / 2


def stationary(matrix, noise):
    pairs = [(0, 0), (0, 1), (1, 0), (1, 1)]
    kronecker = mp.matrix([[matrix[i, k] * matrix[j, n] for k, n in pairs] for i, j in pairs])
    flat = mp.lu_solve(mp.eye(4) - kronecker, mp.matrix([noise[pair] for pair in pairs]))
    return mp.matrix([[flat[0], flat[1]], [flat[2], flat[3]]])


def squared_distance(mean, covariance, eigenvalue, c, metric):
    weight = WEIGHTS[metric]
    A, B = weight * mp.diag([c, 1 / mp.mpf(eigenvalue)]), weight * covariance
    AB = A * B
    fidelity = mp.sqrt(trace(AB) + 2 * mp.sqrt(abs(AB[0, 0] * AB[1, 1] - AB[0, 1] * AB[1, 0])))
    return (mean.T * weight * mean)[0] + abs(trace(A) + trace(B) - 2 * fidelity)


def total(squares):
    return {metric: float(mp.sqrt(sum(square[metric] for square in squares))) for metric in WEIGHTS}


def bias(scheme, eigenvalues, h, gamma, c, digits=DIGITS):
    with mp.workdps(digits):
        squares = []
        for value in eigenvalues:
            matrix, noise = step(scheme, value, h, gamma, c)
            if spectral_radius(matrix) >= 1:
                return dict.fromkeys(WEIGHTS, float("nan"))
            law = stationary(matrix, noise)
            squares.append({key: squared_distance(mp.zeros(2, 1), law, value, c, key) for key in WEIGHTS})
        return total(squares)


def distance(scheme, eigenvalues, h, gamma, c, n, start):
    with mp.workdps(DIGITS):
        squares = []
        for value in eigenvalues:
            doubled, used = step(scheme, value, h, gamma, c), []
            for bit in reversed(f"{n:b}"):
                if bit == "1":
                    used.append(doubled)
                doubled = chain([doubled, doubled])
            matrix, law = chain(used)
            mean = matrix * mp.matrix(list(start))
            squares.append({key: squared_distance(mean, law, value, c, key) for key in WEIGHTS})
        return total(squares)


def local_error(scheme, eigenvalue, h, gamma, c):
    """{metric: (α, β)}, with α from Itô's isometry. The difference is taken before the square."""
    with mp.workdps(80):
        h, gamma, k = mp.mpf(h), mp.mpf(gamma), mp.mpf(c) * eigenvalue
        word, maps = letters(scheme), flows(scheme, eigenvalue, h, gamma, c)
        root = mp.sqrt(gamma**2 / 4 - k + mp.mpf(10) ** -70)

        def exact(t):
            even, odd = mp.cosh(root * t), mp.sinh(root * t) / root
            matrix = mp.matrix([[even - gamma * odd / 2, -k * odd], [odd, even + gamma * odd / 2]])
            return matrix.apply(mp.re) * mp.exp(-gamma * t / 2)

        noisy = [index for index, letter in enumerate(word) if letter in "ueo"]
        length = h / len(noisy)
        nodes = mp.calculus.quadrature.GaussLegendre(mp.mp).get_nodes(0, length, 4, 200)
        alpha = mp.zeros(2)
        for order, index in enumerate(noisy):
            later = chain(maps[index + 1 :])[0]
            for age, weight in nodes:
                own = flow(word[index], age, 0, gamma, c)[0]
                if word[index] == "o":
                    own[0, 0] = mp.sqrt(-mp.expm1(-2 * gamma * length) / (2 * gamma * length))
                gap = (exact(h - (order + 1) * length + age) - later * own)[:, 0]
                alpha += 2 * gamma * c * weight * gap * gap.T
        gap = exact(h) - chain(maps)[0]
        beta = gap * mp.diag([c, 1 / mp.mpf(eigenvalue)]) * gap.T
        return {
            metric: tuple(float(mp.sqrt(trace(weight * moment))) for moment in (alpha, beta))
            for metric, weight in WEIGHTS.items()
        }
