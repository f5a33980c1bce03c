"""Over mixed dtypes and array libraries, each function agrees with Python's own numbers, or refuses."""

import bisect
import contextlib
import importlib
import itertools
import math
from typing import Any, NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import DTYPES, INTEGERS

import truewarp as tw

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

# Where a conversion first rounds, wraps or saturates.
EDGES = [
    sign * (2**power + step)
    for power in (0, 7, 8, 11, 16, 24, 31, 32, 53, 62, 63, 64)
    for step in (-1, 0, 1)
    for sign in (1, -1)
]
FRACTIONS = [0.5, -0.5, 0.1, -1.0000000000000002, 1e300, math.inf, -math.inf]

MAKERS = {
    "numpy": lambda module, a: a,
    "builtins": lambda module, a: a.tolist(),
    "torch": lambda module, a: module.from_numpy(a),
    "jax.numpy": lambda module, a: module.asarray(a),
    "pandas": lambda module, a: module.Series(module.array(a) if a.dtype.kind in "iub" else a),
    "pyarrow": lambda module, a: module.array(a),
    "polars": lambda module, a: module.Series(a),
}


def as_list(array):
    for name in ("tolist", "to_pylist", "to_list"):
        if hasattr(array, name):
            return getattr(array, name)()
    return list(array)


class Column(NamedTuple):
    given: Any
    numbers: list
    #: JAX without 64 bits, or a list that no dtype holds.
    may_be_refused: bool


@pytest.fixture(scope="module", params=list(MAKERS))
def columns(request):
    """Columns of one library, mixed with NumPy's and with lists."""
    pytest.importorskip(request.param)

    @st.composite
    def column(draw, pool, dtypes=DTYPES, size=None, is_sorted=False):
        name = draw(st.sampled_from([request.param, request.param, "numpy", "builtins"]))
        numbers = draw(st.lists(st.sampled_from(pool), min_size=size or 1, max_size=size or 8))
        if name == "builtins" and dtypes is DTYPES and draw(st.booleans()):
            numbers = sorted(numbers) if is_sorted else numbers
            return Column(numbers, numbers, True)
        dtype = draw(st.sampled_from(dtypes))
        if dtype.kind == "f":
            a = np.array([float(number) for number in numbers]).astype(dtype)
        else:
            a = np.array([int(n) % 2**64 if math.isfinite(n) else 0 for n in numbers], "u8").astype(dtype)
        if name == "jax.numpy" and a.itemsize == 8:
            a = a.astype(f"{a.dtype.kind}4")
        a = np.sort(a) if is_sorted else a
        return Column(MAKERS[name](importlib.import_module(name), a), a.tolist(), name == "jax.numpy")

    return column


@st.composite
def pools(draw):
    """A few numbers that lie close together, so that a rounding would merge some."""
    middles = draw(st.lists(st.sampled_from(EDGES), min_size=1, max_size=2))
    near = [middle + step for middle in middles for step in (-1, 0, 1)]
    return [*near, *map(float, middles), draw(st.sampled_from(FRACTIONS))]


def refusal_of(*columns):
    return contextlib.suppress(*[OverflowError] * any(column.may_be_refused for column in columns))


@given(st.data(), pools(), st.sampled_from(["left", "right"]))
def test_searchsorted(device, columns, data, pool, side):
    a, v = data.draw(columns(pool, is_sorted=True)), data.draw(columns(pool))
    search = getattr(bisect, f"bisect_{side}")
    with refusal_of(a, v):
        found = tw.searchsorted(a.given, v.given, side, device=device)
        assert as_list(found) == [search(a.numbers, needle) for needle in v.numbers]


@given(st.data(), pools())
def test_isin_and_join(device, columns, data, pool):
    a, b = data.draw(columns(pool)), data.draw(columns(pool))
    matches = [[j for j, y in enumerate(b.numbers) if x == y] for x in a.numbers]
    with refusal_of(a, b):
        assert as_list(tw.isin(a.given, b.given, device=device)) == list(map(bool, matches))
        for how, unmatched in [("inner", []), ("left", [-1])]:
            pairs = zip(*map(as_list, tw.join(a.given, b.given, how, device=device)), strict=True)
            assert list(pairs) == [(i, j) for i, found in enumerate(matches) for j in found or unmatched]


def counts_between(numbers, edges):
    counts = [sum(low <= n < high for n in numbers) for low, high in itertools.pairwise(edges)]
    counts[-1] += numbers.count(edges[-1])
    return counts


@given(st.data(), pools(), st.integers(2, 5))
def test_histogram(device, columns, data, pool, edge_count):
    a, bins = data.draw(columns(pool)), data.draw(columns(pool, size=edge_count, is_sorted=True))
    with refusal_of(a, bins):
        counts, edges = map(as_list, tw.histogram(a.given, bins.given, device=device))
        assert (counts, edges) == (counts_between(a.numbers, bins.numbers), bins.numbers)


@given(st.data(), pools(), st.integers(1, 5))
def test_even_histogram_of_integers(device, columns, data, pool, bins):
    a = data.draw(columns(pool, INTEGERS))
    try:
        counts, edges = map(as_list, tw.histogram(a.given, bins, device=device))
    except ValueError as error:
        assert "Too many bins" in str(error)
    else:
        assert counts == counts_between(a.numbers, edges) and sum(counts) == len(a.numbers)


@given(st.data(), pools())
def test_functions_of_one_array(device, columns, data, pool):
    a = data.draw(columns(pool))
    numbers, ordered = a.numbers, sorted(a.numbers)
    with refusal_of(a):
        for function, expected in [
            (tw.sort, ordered),
            (tw.argsort, sorted(range(len(numbers)), key=numbers.__getitem__)),
            (tw.unique, sorted(set(numbers))),
            (tw.min, ordered[0]),
            (tw.max, ordered[-1]),
            (tw.argmin, numbers.index(ordered[0])),
            (tw.argmax, numbers.index(ordered[-1])),
            (lambda a, device: tw.topk(a, 1, device=device)[0], ordered[-1:]),
        ]:
            assert as_list(function(a.given, device=device)) == expected


def is_total(found, terms):
    """Sums have 64 bits, and past those they wrap as NumPy's do."""
    total = sum(terms)
    return isinstance(found, int) and (found == total if abs(total) < 2**63 else (found - total) % 2**64 == 0)


@given(st.data(), pools(), st.integers(1, 8))
def test_sums_of_integers(device, columns, data, pool, size):
    keys, values = data.draw(columns(pool, size=size)), data.draw(columns(pool, INTEGERS, size))
    groups = {}
    for key, value in zip(keys.numbers, values.numbers, strict=True):
        groups.setdefault(key, []).append(value)
    with refusal_of(values):
        assert is_total(tw.sum(values.given, device=device).item(), values.numbers)
        assert is_total(
            as_list(tw.segmented_reduce(values.given, [0, size], device=device))[0], values.numbers
        )
        for end, total in enumerate(as_list(tw.cumsum(values.given, device=device)), 1):
            assert is_total(total, values.numbers[:end])
    for group_by in [
        lambda: tw.reduce_by_key(keys.given, values.given, device=device),
        lambda: tw.HashMap(keys.given, values.given, "sum", device=device).items(),
    ]:
        with refusal_of(keys, values):
            totals = dict(zip(*map(as_list, group_by()), strict=True))
            assert totals.keys() == groups.keys() and all(
                is_total(totals[key], groups[key]) for key in groups
            )


def fits(numbers, dtype):
    if dtype.kind == "f":
        return all(float(dtype.type(float(number))) == number for number in numbers)
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return all(low <= number <= high and number == int(number) for number in numbers)


def refused_unless(is_fitting):
    return contextlib.nullcontext() if is_fitting else pytest.raises(TypeError, match="do not fit")


@given(st.data(), pools())
def test_set(device, columns, data, pool):
    first, added, removed, asked = (data.draw(columns(pool)) for _ in range(4))
    with refusal_of(first):
        table, model = tw.HashSet(first.given, device=device), set(first.numbers)
        with refused_unless(fits(added.numbers, table.dtype)):
            assert table.add(added.given) == len(set(added.numbers) - model)
            model |= set(added.numbers)
        assert as_list(table.contains(asked.given)) == [key in model for key in asked.numbers]
        assert [key in table for key in pool] == [key in model for key in pool]
        assert table.discard(removed.given) == len(model & set(removed.numbers))
        assert set(as_list(table.keys())) == model - set(removed.numbers)


@given(st.data(), pools(), st.integers(1, 4))
def test_map(device, columns, data, pool, size):
    keys, values, new_keys, new_values, asked = (data.draw(columns(pool, size=size)) for _ in range(5))
    default = data.draw(st.sampled_from(pool))
    with refusal_of(keys, values, asked):
        table = tw.HashMap(keys.given, values.given, device=device)
        model = dict(zip(keys.numbers, values.numbers, strict=True))
        with refused_unless(
            fits(new_keys.numbers, table.dtype) and fits(new_values.numbers, table.value_dtype)
        ):
            table.insert(new_keys.given, new_values.given)
            model.update(zip(new_keys.numbers, new_values.numbers, strict=True))
        assert as_list(table.get(asked.given)) == [model.get(key, 0) for key in asked.numbers]
        with refused_unless(fits([default], table.value_dtype)):
            assert as_list(table.get(asked.numbers, default)) == [
                model.get(key, default) for key in asked.numbers
            ]
        assert dict(zip(*map(as_list, table.items()), strict=True)) == model


@given(st.data(), pools(), st.sampled_from(DTYPES))
def test_sketches(device, columns, data, pool, dtype):
    added, asked = data.draw(columns(pool)), data.draw(columns(pool))
    counter, bloom = tw.HyperLogLog(8, dtype, device=device), tw.BloomFilter(999, 1e-6, dtype, device=device)
    expected, model = tw.HyperLogLog(8, dtype), set()
    for sketch in (counter, bloom):
        with refused_unless(fits(added.numbers, dtype)):
            sketch.add(added.given)
            model = set(added.numbers)
    expected.add(np.array([float(n) if dtype.kind == "f" else int(n) for n in model], dtype))
    assert counter.to_bytes() == expected.to_bytes()
    assert as_list(bloom.contains(asked.given)) == [key in model for key in asked.numbers]
