import numba
import numpy as np
import pytest
import randomgen
from scipy import stats

from kernels.streams import next_normals
from ubusweep.chains import start_chains
from ubusweep.kernels.coupling import Coupling
from ubusweep.kernels.lanes import WIDTH, load, row, store
from ubusweep.kernels.noise import SHARING, load_state, normal_pair, seed_streams, store_state, xoshiro
from ubusweep.schemes import UBU, Level
from ubusweep.study.cells import Point
from ubusweep.targets import Gaussian


def philox_of(counter, key):
    words = np.repeat(np.array(counter, np.uint32)[:, None], WIDTH, axis=1)
    seed_streams(words, int(np.array(key, np.uint32).view(np.int64)[0]))
    return words[:, 0].tolist()


@pytest.mark.parametrize(
    ("counter", "key", "answer"),
    [  # the known answers published with Random123
        ([0] * 4, [0] * 2, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
        ([2**32 - 1] * 4, [2**32 - 1] * 2, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
        (
            [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
            [0xA4093822, 0x299F31D0],
            [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
        ),
    ],
)
def test_philox_known_answers(counter, key, answer):
    assert philox_of(counter, key) == answer


def test_philox_agrees_with_randomgen():
    generator = randomgen.Philox(counter=41, key=7 + (9 << 32), number=4, width=32)  # it counts up first
    assert philox_of([42, 0, 0, 0], [7, 9]) == generator.random_raw(4).tolist()


@numba.njit
def xoshiro_words(words, out):
    for index in range(len(out)):
        word, state = xoshiro(load_state(row(words, 0), WIDTH, 0))
        store_state(row(words, 0), WIDTH, 0, state)
        store(row(out, index), 0, word)


def test_xoshiro_known_answers():
    """Those of Blackman and Vigna's reference code, from the state 1, 2, 3, 4."""
    out = np.empty((10, WIDTH), np.uint32)
    xoshiro_words(np.repeat(np.arange(1, 5, dtype=np.uint32)[:, None], WIDTH, axis=1), out)
    answers = [641, 1573767, 3222811527, 3517856514, 836907274, 4247214768, 3867114732, 1355841295]
    assert out[:, 3].tolist() == [*answers, 495546011, 621204420]


@numba.njit
def box_muller(words, out):
    for lane in range(0, words.shape[1], WIDTH):
        a, b = normal_pair(load(row(words, 0), lane), load(row(words, 1), lane))
        store(row(out, 0), lane, a)
        store(row(out, 1), lane, b)


def test_normals_are_box_muller_to_float32_from_the_centre_to_the_last_tail():
    words = np.random.default_rng(0).integers(2**32, size=(2, 2**16), dtype=np.uint32)
    words[0, :4096] = np.geomspace(1, 2**32, 4096) - 1
    out = np.empty(words.shape, np.float32)
    box_muller(words, out)
    u = ((words[0] >> 1).astype(np.float32) + np.float32(0.5)).astype(float) / 2**31
    angle = np.pi / 4 + words[1].view(np.int32) * (np.pi / 2**33)
    signs = 1 - 2.0 * np.array([words[1] & 1, words[1] >> 1 & 1])
    radius = np.sqrt(-2 * np.log(u))
    assert (abs(out - signs * radius * [np.sin(angle), np.cos(angle)]) <= 4e-7 * radius).all()
    assert radius.max() > 6.6


def test_rounding_leaves_the_variance_within_5e_9():
    words = np.random.default_rng(0).integers(2**32, size=(2, 2**22), dtype=np.uint32)
    out = np.empty(words.shape, np.float32)
    box_muller(words, out)
    exact = -np.log(((words[0] >> 1) + 0.5) / 2**31)
    assert abs(np.mean(out.astype(float) ** 2) - exact.mean()) < 5e-9


@pytest.fixture(scope="module", params=[False, True], ids=["own", "shared"])
def normals(request):
    """(step, seed, chain, coordinate), from neighbouring identities."""
    streams = [Point("ubu", 1024, 0.25).stream(seed) for seed in range(16)]
    coupling = Coupling((Level(UBU),), 0.25, 2, 0.1)
    ensemble = start_chains(Gaussian(d=1024), coupling, streams, 8, range(1024), shared=request.param)
    return next_normals(ensemble, 64).reshape(64, *ensemble.shape)


def test_moments(normals):
    z = normals.ravel()
    for power, variance in ((1, 1), (2, 2), (3, 15), (4, 96), (6, 10170)):
        assert abs(np.mean(z**power) - stats.norm.moment(power)) < 4.5 * np.sqrt(variance / z.size)


@pytest.mark.parametrize("limit", [1, 2, 3, 4, 4.5])
def test_tails(normals, limit):
    for side in (normals > limit, normals < -limit):
        assert stats.binomtest(int(side.sum()), side.size, stats.norm.sf(limit)).pvalue > 1e-5


@pytest.mark.parametrize("axis", range(4), ids=["steps", "seeds", "chains", "coordinates"])
def test_independence(normals, axis):
    for z in (normals, (normals**2 - 1) / np.sqrt(2)):
        for lag in (1, 2, 3, *[WIDTH, 2 * WIDTH, SHARING] * (axis == 3)):
            assert abs(np.mean(z * np.roll(z, lag, axis))) < 4.5 / np.sqrt(z.size)


def test_the_first_normals_of_neighbouring_lanes_are_jointly_uniform(normals):
    cells = (stats.norm.cdf(normals[:2].reshape(-1, 2)) * 32).astype(int) @ [32, 1]
    assert stats.chisquare(np.bincount(cells, minlength=1024)).pvalue > 1e-5
