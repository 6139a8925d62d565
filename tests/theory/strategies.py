"""Hypothesis strategies for schemes and for parameters that span many decades."""

from hypothesis import strategies as st

NAMED = ["ubu", "bub", "baoab", "obabo", "aboba", "ee"]


def words(alphabet):
    extra = st.lists(st.sampled_from(alphabet), max_size=16 - len(alphabet))
    return extra.flatmap(lambda more: st.permutations([*alphabet, *more])).map("".join)


def decades(low, high):
    return st.floats(low, high).map(lambda exponent: 10.0**exponent)


schemes = st.sampled_from(NAMED) | words("ub") | words("abo")
