import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ubusweep.kernels.jumps import space_streams
from ubusweep.kernels.noise import xoshiro


def spaced(gap, count, lanes=32):
    words = np.zeros((count, 4, lanes), np.uint32)
    words[0] = np.random.default_rng(0).integers(2**32, size=(4, lanes))
    space_streams(words, gap)
    return words


@given(st.integers(0, 2000))
def test_a_jump_lands_where_stepping_does(gap):
    words = spaced(gap, 3)
    state = words[0]
    for landed in words[1:]:
        for _ in range(gap):
            state = xoshiro.py_func(state)[1]
        np.testing.assert_array_equal(landed, state)


@given(st.integers(1, 2**59), st.integers(2, 9))
def test_one_long_jump_equals_several_short_ones(gap, count):
    np.testing.assert_array_equal(spaced(gap, count + 1)[-1], spaced(gap * count, 2)[-1])
