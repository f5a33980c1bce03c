from functools import partial
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import arrays, assert_same, assert_sums, falling, flat, terms

import truewarp as tw


@given(terms(shape=flat), st.data())
def test_segmented_reduce(device, a, data):
    offsets = sorted(data.draw(st.lists(st.integers(0, a.size), min_size=1)))
    parts = [slice(*pair) for pair in pairwise(offsets)]
    sums = tw.segmented_reduce(a, np.array(offsets, "u2"), device=device)
    assert_sums(sums, lambda items: np.array([items[part].sum() for part in parts], items.sum().dtype), a)
    limits = {"b": (False, True), "f": (-np.inf, np.inf)}.get(a.dtype.kind)
    low, high = limits or (np.iinfo(a.dtype).min, np.iinfo(a.dtype).max)
    for op, if_empty in [("min", high), ("max", low), ("argmin", -1), ("argmax", -1)]:
        expected = [getattr(np, op)(a[part]) if a[part].size else if_empty for part in parts]
        found = tw.segmented_reduce(a, offsets, op, device=device)
        assert_same(found, np.array(expected, np.intp if op.startswith("arg") else a.dtype))


@given(arrays(shape=flat), st.data(), st.booleans(), st.integers(0, 5))
def test_segmented_sorts(device, a, data, descending, k):
    offsets = sorted(data.draw(st.lists(st.integers(0, a.size), min_size=1)))
    order, best = np.arange(a.size), np.full((len(offsets) - 1, k), -1)
    values = np.zeros(best.shape, a.dtype)
    for row, (start, end) in enumerate(pairwise(offsets)):
        own = np.argsort((falling(a) if descending else a)[start:end], kind="stable")
        order[start:end] = start + own
        best[row, : own.size], values[row, : own.size] = own[:k], a[start + own[:k]]
    assert_same(tw.segmented_argsort(a, offsets, descending=descending, device=device), order)
    found = tw.segmented_sort(a, offsets, descending=descending, device=device)
    assert found.tobytes() == a[order].astype(found.dtype).tobytes() and found.dtype.name == a.dtype.name
    assert_same(tw.segmented_topk(a, offsets, k, largest=descending, device=device), (values, best))


@pytest.mark.parametrize("offsets", [[0, 2, 1], [-1, 2], [0, 4]])
def test_bad_offsets_are_named_and_leave_the_device_usable(device, offsets):
    for function in [tw.segmented_reduce, tw.segmented_sort, partial(tw.segmented_topk, k=2)]:
        with pytest.raises(ValueError, match="offset . of the segments"):
            function([1, 2, 3], offsets, device=device)
    assert tw.sum([1, 2, 3], device=device) == 6


@given(arrays(shape=flat), st.data())
def test_reduce_by_key(device, keys, data):
    values = data.draw(terms(shape=keys.shape))
    distinct, group = np.unique(keys, return_inverse=True)
    members = [group == number for number in range(distinct.size)]
    found, sums = tw.reduce_by_key(keys, values, device=device)
    assert_same(found, distinct)
    assert_sums(
        sums, lambda items: np.array([items[own].sum() for own in members], items.sum().dtype), values
    )
    maxima = tw.reduce_by_key(keys, values, "max", device=device)[1]
    assert_same(maxima, np.array([values[own].max() for own in members], values.dtype))


@pytest.mark.parametrize("least", [0, 2**63 - 20, 2**64 - 50])
def test_reduce_by_key_of_few_groups(device, least):
    random = np.random.default_rng(0)
    group, values = random.integers(0, 50, 3000), random.integers(-100, 100, 3000).astype(np.int8)
    keys = group.astype(np.uint64) + np.uint64(least)
    for op in ("sum", "min", "max"):
        found, totals = tw.reduce_by_key(keys, values, op, device=device)
        assert_same(found, np.unique(keys))
        assert_same(totals, np.array([getattr(values[group == number], op)() for number in range(50)]))


@given(arrays(), st.data(), st.booleans())
def test_topk(device, a, data, largest):
    axis = data.draw(st.integers(-a.ndim, a.ndim - 1))
    k = data.draw(st.integers(0, a.shape[axis]))
    keys = falling(a) if largest else a
    indices = np.argsort(keys, axis, kind="stable").take(range(k), axis)
    found = tw.topk(a, k, axis, largest=largest, device=device)
    assert_same(found, (np.take_along_axis(a, indices, axis), indices))
