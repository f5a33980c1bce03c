"""Keys of several columns act as tuples of Python's numbers do."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from support import arrays, assert_same

import truewarp as tw


def tables(widths=st.integers(1, 4)):  # noqa: B008
    shapes = st.tuples(widths, st.integers(0, 12))
    return shapes.flatmap(lambda shape: st.tuples(*[arrays(shape=shape[1:])] * shape[0]))


def rows_of(columns):
    """NaNs are equal, and come last."""
    numbers = zip(*(column.tolist() for column in columns), strict=True)
    return [tuple((1, 0) if np.isnan(float(x)) else (0, x) for x in row) for row in numbers]


def integers(values):
    return np.array(list(values), np.int64)


@given(tables())
def test_unique_and_reduce_by_key(device, columns):
    rows = rows_of(columns)
    distinct = sorted(set(rows))
    firsts, inverse = integers(map(rows.index, distinct)), integers(map(distinct.index, rows))
    keys = tuple(column[firsts] for column in columns)
    found = tw.unique(columns, True, True, True, axis=1, device=device)
    assert_same(found, (keys, firsts, inverse, integers(map(rows.count, distinct))))
    values = np.arange(len(rows)) ** 2
    for op in ["sum", "max"]:
        totals = integers(getattr(values[inverse == group], op)() for group in range(len(distinct)))
        assert_same(tw.reduce_by_key(columns, values, op, device=device), (keys, totals))


@given(tables(), st.data(), st.sampled_from(["inner", "left"]))
def test_join(device, left, data, how):
    shuffled = data.draw(st.permutations(range(left[0].size)))[1:]
    right = [column[shuffled] for column in left]
    right[0] = data.draw(st.just(right[0]) | arrays(shape=right[0].shape))
    right = data.draw(st.just(right) | tables(st.just(len(left))))
    pairs = []
    for i, row in enumerate(rows_of(left)):
        partners = [j for j, other in enumerate(rows_of(right)) if other == row]
        pairs += [(i, j) for j in partners or [-1] * (how == "left")]
    assert_same(tw.join(left, right, how, device=device), tuple(integers(pairs).reshape(-1, 2).T))


@given(arrays(allow_nan=False), st.data())
def test_unique_along_an_axis(device, a, data):
    assume(a.size > 0)
    axis = data.draw(st.integers(-a.ndim, a.ndim - 1))
    expected = np.unique(a.astype(a.dtype.name), True, True, True, axis)
    assert_same(tw.unique(a, True, True, True, axis, device=device), expected)


def test_columns_whose_codes_would_overflow(device):
    """Each spans most of 64 bits, and together they have more than 2^63 combinations of distinct values."""
    matrix = np.random.default_rng(1).integers(-(2**62), 2**62, (300, 9))[np.arange(600) % 300]
    matrix[300:, -1] += np.arange(300) % 2
    assert_same(tw.unique(matrix, axis=0, device=device), np.unique(matrix, axis=0))
    even = np.arange(0, 300, 2)
    assert_same(tw.join(matrix[:300], matrix[300:], device=device), (even, even))


@pytest.mark.parametrize(
    ("name", "maker"), [("pandas", "DataFrame"), ("polars", "DataFrame"), ("pyarrow", "table")]
)
def test_frames_keep_the_types_of_their_columns(name, maker):
    ids, prices = np.array([2**63 + 1, 2**63, 2**63 + 1], "u8"), np.float32([0.5, 0.5, 0.5])
    frame = getattr(pytest.importorskip(name), maker)({"id": ids, "price": prices})
    assert_same(tw.unique(frame, axis=0), (ids[1:], prices[1:]))
    assert_same(tw.reduce_by_key(frame, [1, 2, 4]), ((ids[1:], prices[1:]), np.array([2, 5])))
    assert tw.join(frame, ([2**63], [0.5]))[0].tolist() == [1]


def test_what_counts_as_columns():
    assert tw.unique(([1, 2], [2, 3])).tolist() == [1, 2, 3]
    assert tw.join((1, 2), [2])[0].tolist() == [1]
    assert tw.join([[1, 2], [3, 4], [1, 4]], ([3], [4]))[0].tolist() == [1]
    with pytest.raises(ValueError, match="2 columns, and the right ones 1"):
        tw.join(([1], [2]), [1])
    with pytest.raises(ValueError, match="has 1 items, and another 2"):
        tw.reduce_by_key(([1], [2, 3]), [1])
