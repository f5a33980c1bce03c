"""`datetime64` and `timedelta64` give NumPy's answers."""

import datetime
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst
from support import LAYOUTS, assert_same, axes_of

import truewarp as tw

NAT = -(2**63)
kinds = st.sampled_from("Mm")


@st.composite
def times(draw, kind, max_dims=2, units=("ns",), extremes=(NAT + 1, 2**63 - 1)):
    shapes = npst.array_shapes(max_dims=max_dims, max_side=6)
    ticks = draw(npst.arrays("i8", shapes, elements=st.sampled_from([NAT, -1, 0, 1, 1000, 60, *extremes])))
    return draw(st.sampled_from(LAYOUTS))(ticks.view(f"{kind}8[{draw(st.sampled_from(units))}]"))


@given(kinds.flatmap(times), st.data())
def test_order(device, a, data):
    axis = data.draw(axes_of(a))
    for name in ["min", "max", "argmin", "argmax", "sort"]:
        assert_same(getattr(tw, name)(a, axis, device=device), getattr(np, name)(a, axis))
    assert_same(tw.argsort(a, axis=axis, device=device), np.argsort(a, axis, kind="stable"))
    assert_same(tw.unique(a, True, True, True, device=device), np.unique(a, True, True, True))
    ordered = np.sort(a, None)
    real = ordered[~np.isnat(ordered)]
    assert_same(tw.topk(a, a.size, None, largest=False, device=device)[0], ordered)
    assert_same(tw.topk(a, real.size, None, device=device)[0], real[::-1])


@given(kinds.flatmap(lambda kind: times(kind, extremes=())), st.data(), st.integers(1, 3))
def test_arithmetic(device, a, data, n):
    axis = data.draw(axes_of(a))
    assert_same(tw.diff(a, n, axis or 0, device=device), np.diff(a, n, axis or 0))
    for name in ["sum", "cumsum"]:
        if a.dtype.kind == "m":
            assert_same(getattr(tw, name)(a, axis, device=device), getattr(np, name)(a, axis))
        else:
            with pytest.raises(TypeError, match="no sums"):
                getattr(tw, name)(a, axis, device=device)


@given(kinds, st.data())
def test_two_arrays_in_different_units(device, kind, data):
    a, b = (data.draw(times(kind, 1, ("ms", "s", "m"), ())) for _ in range(2))
    assert_same(tw.searchsorted(np.sort(a), b, device=device), np.searchsorted(np.sort(a), b))
    assert_same(tw.isin(a, b, device=device), np.isin(a, b))
    is_same = (a[:, None] == b) | (np.isnat(a)[:, None] & np.isnat(b))
    assert_same(tw.join(a, b, device=device), np.nonzero(is_same))
    assert_same(tw.HashSet(b, device=device).contains(a), is_same.any(1))
    if (edges := np.unique(b[~np.isnat(b)])).size >= 2:
        assert_same(tw.histogram(a, edges, device=device), np.histogram(a, edges))


@given(kinds.flatmap(lambda kind: times(kind, 1)), st.booleans())
def test_taken_sorted_and_as_a_column(device, a, descending):
    ticks, other, whole = a.astype("i8"), np.arange(a.size) % 2, [0, a.size]
    order = np.lexsort([~ticks if descending else ticks, np.isnat(a)])
    options = {"descending": descending, "device": device}
    assert_same(tw.take(a, order, device=device), a[order])
    assert_same(tw.sort(a, **options, out=np.empty_like(a[order])).astype(a.dtype.name), a[order])
    assert_same(tw.segmented_sort(a, whole, **options), a[order])
    assert_same(tw.lexsort([a, other * 0], **options), order)
    best = tw.segmented_topk(a, whole, a.size + 1, largest=descending, device=device)[0]
    assert_same(best[0], np.append(a[order], np.array("NaT", a.dtype)))
    is_same = (ticks[:, None] == ticks) & (other[:, None] == other)
    assert_same(tw.join((a, other), (a, other), device=device), np.nonzero(is_same))
    firsts = [row for row in np.lexsort([other, a]) if not is_same[row, :row].any()]
    assert_same(tw.unique((a, other), axis=1, device=device), (a[firsts], other[firsts]))
    totals = tw.reduce_by_key((a, other), other * 0 + 1, device=device)
    assert_same(totals, ((a[firsts], other[firsts]), is_same.sum(1)[firsts]))


def test_groups_tables_and_sketches(device):
    days = np.array(["2020-01-02", "NaT", "2020-01-01", "2020-01-02"], "M8[D]")
    spans = np.array([1, 2, "NaT", 4], "m8[s]")
    expected = np.unique(days), np.array(["NaT", 5, 2], "m8[s]")
    assert_same(tw.reduce_by_key(days, spans, device=device), expected)
    assert_same(tw.segmented_reduce(spans, [0, 2, 2, 4], "max", device=device), spans[[1, 2, 2]])
    latest = tw.HashMap([], [], "max", device=device)
    latest.insert([7, 7], days[2:])
    assert_same(latest.get([7, 8]), days[:2])
    with pytest.raises(ValueError, match="NaT"):
        latest.insert([7], days[1:2])
    seen = tw.HashSet([], device=device)
    assert not seen.contains(days).any() and seen.add(days) == 3 and datetime.date(2020, 1, 1) in seen
    assert_same(np.sort(seen.keys()), np.unique(days))
    with pytest.raises(TypeError, match="do not fit"):
        seen.add(np.datetime64("2020-01-01T12"))
    sketch = tw.HyperLogLog(dtype="M8[s]", device=device)
    sketch.add(days)
    assert pickle.loads(pickle.dumps(sketch)).estimate() == 3


def test_times_that_a_finer_unit_cannot_hold_are_refused():
    far, near = np.datetime64("3000-01-01"), np.datetime64(1, "ns")
    for call in [
        lambda: tw.searchsorted([near], far),
        lambda: tw.sort([far, near]),
        lambda: tw.sort([datetime.timedelta.max]),
        lambda: tw.sort([np.array([far]), np.array([near])]),
    ]:
        with pytest.raises(OverflowError):
            call()


def test_times_do_not_mix_with_numbers():
    days = np.array([1, 2], "M8[D]")
    for call in [
        lambda: tw.isin(days, [1]),
        lambda: tw.join(days, days - days),
        lambda: tw.histogram([1], days),
        lambda: tw.histogram(days),
        lambda: tw.HashSet([1]).add(days),
        lambda: tw.compress(days),
    ]:
        with pytest.raises(TypeError, match="datetime64"):
            call()


@pytest.mark.parametrize(
    ("name", "maker"), [("pandas", "Series"), ("polars", "Series"), ("pyarrow", "array")]
)
def test_a_null_time_is_nat(name, maker):
    column = getattr(pytest.importorskip(name), maker)([None, datetime.datetime.fromisoformat("2020-01-01")])
    np.testing.assert_array_equal(tw.sort(column), np.array(["2020-01-01", "NaT"], "M8[s]"))
