"""Dask arrays give lazily what their items would give in memory."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from support import arrays, assert_same, assert_sums, axes_of, flat, terms

import truewarp as tw

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def never(*_, **__):
    raise AssertionError("this call is not lazy")


def chunked(data, a):
    """Some chunks are empty."""
    cuts = [sorted(data.draw(st.lists(st.integers(0, length), max_size=4 // a.ndim))) for length in a.shape]
    chunks = [tuple(np.diff([0, *own, length]).tolist()) for own, length in zip(cuts, a.shape, strict=True)]
    return da.from_array(a.copy(), tuple(chunks))


def computed(function, *args, **options):
    with dask.config.set(scheduler=never, split_every=2):
        lazy = function(*args, **options)
    (found,) = dask.compute(lazy, scheduler="sync")
    for promise, result in zip(lazy, found, strict=True) if type(lazy) is tuple else [(lazy, found)]:
        if type(promise) is not tuple:
            assert promise.dtype == result.dtype
            assert all(a == b or np.isnan(a) for a, b in zip(promise.shape, result.shape, strict=True))
    return found


@given(terms(), st.data(), st.booleans())
def test_sum(a, data, keepdims):
    axis = data.draw(axes_of(a) | st.sets(st.integers(0, a.ndim - 1)).map(tuple))
    found = computed(tw.sum, chunked(data, a), axis, keepdims=keepdims)
    assert_sums(found, lambda items: np.sum(items, axis, keepdims=keepdims), a)


@given(arrays(), st.data(), st.booleans())
def test_extremes_and_topk(a, data, flag):
    axis, lazy = data.draw(axes_of(a)), chunked(data, a)
    length = a.size if axis is None else a.shape[axis]
    for function in [tw.min, tw.max, tw.argmin, tw.argmax] if length else []:
        assert_same(computed(function, lazy, axis, keepdims=flag), function(a, axis, keepdims=flag))
    k = data.draw(st.integers(0, length))
    assert_same(computed(tw.topk, lazy, k, axis, largest=flag), tw.topk(a, k, axis, largest=flag))


@given(arrays(), arrays(), st.data(), st.tuples(st.booleans(), st.booleans(), st.booleans()))
def test_unique_and_isin(a, members, data, flags):
    lazy = chunked(data, a)
    assert_same(computed(tw.unique, lazy, *flags), tw.unique(a, *flags))
    for pair in [(lazy, members), (a, chunked(data, members))]:
        assert_same(computed(tw.isin, *pair, invert=flags[0]), tw.isin(a, members, invert=flags[0]))


@given(terms(), st.data(), st.sampled_from([(5,), (3, (-3, 50)), ([0, 1, 2.5, 2**63],)]), st.booleans())
def test_histogram(a, data, bins, density):
    try:
        expected = tw.histogram(a, *bins, density=density)
    except ValueError:
        assume(False)
    assert_same(computed(tw.histogram, chunked(data, a), *bins, density=density), expected)


@given(arrays(shape=flat), st.data(), st.sampled_from(["sum", "min", "max"]))
def test_reduce_by_key(keys, data, op):
    assume(keys.size > 1)
    more, values = data.draw(arrays(shape=keys.shape)), np.arange(keys.size, dtype="f2")
    lazy = da.from_array(keys, data.draw(st.integers(3, 9)))
    assert_same(computed(tw.reduce_by_key, lazy, values, op), tw.reduce_by_key(keys, values, op))
    found = computed(tw.reduce_by_key, (more, lazy), da.from_array(values, 7), op)
    assert_same(found, tw.reduce_by_key((more, keys), values, op))


def test_chunks_of_unknown_size_and_times(device):
    a = np.random.default_rng(1).integers(0, 50, 90)
    lazy = da.from_array(a, 20)
    lazy, a = lazy[lazy > 30], a[a > 30]
    for function, arguments in [
        (tw.argmax, ()),
        (tw.topk, (9,)),
        (tw.unique, (True,) * 3),
        (tw.histogram, ()),
    ]:
        assert_same(computed(function, lazy, *arguments, device=device), function(a, *arguments))
    assert_same(computed(tw.reduce_by_key, lazy % 3, lazy, device=device), tw.reduce_by_key(a % 3, a))
    spans = np.array([3, "NaT", 1, 3], "m8[s]")
    for function, arguments in [
        (tw.sum, ()),
        (tw.argmin, ()),
        (tw.topk, (3,)),
        (tw.unique, ()),
        (tw.isin, (spans,)),
    ]:
        assert_same(computed(function, da.from_array(spans, 3), *arguments), function(spans, *arguments))


def test_errors():
    lazy = da.arange(6, chunks=2)
    for error, words, call in [
        (TypeError, "into one process", lambda: tw.sort(lazy)),
        (TypeError, "into one process", lambda: tw.HashSet(lazy)),
        (TypeError, "into one process", lambda: tw.histogram(lazy, lazy)),
        (TypeError, "dask.array.store", lambda: tw.sum(lazy, out=np.zeros(()))),
        (ValueError, "k must be", lambda: tw.topk(lazy, 7)),
        (ValueError, "k must be", lambda: tw.topk(lazy[lazy > 3], 3)[0].compute()),
        (ValueError, "at least one item", lambda: tw.max(lazy[lazy > 9]).compute()),
        (ValueError, "differ in length", lambda: tw.reduce_by_key(lazy, lazy[1:])),
    ]:
        with pytest.raises(error, match=words):
            call()


def test_an_array_larger_than_a_worker():
    """The workers may not spill to disk, and one that passes its limit is killed, which fails the work."""
    distributed = pytest.importorskip("distributed")
    limit, length = 256 << 20, 9 << 22
    items = da.arange(length, chunks=1 << 19) // (length // 1024)
    assert items.nbytes > limit
    strict = {f"distributed.worker.memory.{step}": False for step in ["target", "spill", "pause"]}
    cluster = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": limit, "host": "127.0.0.1"}
    with (
        dask.config.set(strict | {"distributed.scheduler.allowed-failures": 0}),
        distributed.LocalCluster(**cluster, dashboard_address=None) as workers,
        distributed.Client(workers),
    ):
        each, values = length // 1024, np.arange(1024)
        lazy = tw.sum(items), tw.argmax(items), tw.topk(items, 2), tw.unique(items, return_counts=True)
        best = np.array([1023, 1023]), length - each + np.arange(2)
        expected = values.sum() * each, best[1][0], best, (values, np.full(1024, each))
        assert_same(dask.compute(*lazy), expected)
        lazy = tw.reduce_by_key(items, items, "max"), tw.sum(tw.isin(items, [1, 2]))
        assert_same(dask.compute(*lazy), ((values, values), np.int64(2 * each)))
        assert tw.histogram(items, 4)[0].compute().tolist() == [length // 4] * 4
        assert tw.histogram(da.arange(2048, chunks=500).persist(), 2)[0].compute().tolist() == [1024, 1024]
