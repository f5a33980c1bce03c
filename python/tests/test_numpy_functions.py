"""The functions that have NumPy's names give its answers."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst
from support import DTYPES, FLOATS, INTEGERS, arrays, assert_same, assert_sums, axes_of, falling, flat, terms

import truewarp as tw

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def compare_exactly(*arrays):
    """NumPy compares some integers as floats, which rounds them. `test_exactness.py` has those."""
    is_small = all(np.all(np.abs(a.astype(float)) < 2**53) for a in arrays if a.dtype.kind != "f")
    return is_small or np.result_type(*arrays).kind != "f"


@given(terms(), st.data(), st.booleans())
def test_sum(device, a, data, keepdims):
    axis = data.draw(axes_of(a) | st.sets(st.integers(0, a.ndim - 1)).map(tuple))
    found = tw.sum(a, axis, keepdims=keepdims, device=device)
    assert_sums(found, lambda items: np.sum(items, axis, keepdims=keepdims), a)


@given(terms(), st.data())
def test_cumsum(device, a, data):
    axis = data.draw(axes_of(a))
    assert_sums(tw.cumsum(a, axis, device=device), lambda items: np.cumsum(items, axis), a)


@given(arrays(), st.data(), st.booleans())
def test_extremes(device, a, data, keepdims):
    axis = data.draw(axes_of(a))
    for name in ["min", "max", "argmin", "argmax"]:
        if (a.size if axis is None else a.shape[axis]) == 0:
            with pytest.raises(ValueError, match="at least one item"):
                getattr(tw, name)(a, axis, device=device)
        else:
            found = getattr(tw, name)(a, axis, keepdims=keepdims, device=device)
            assert_same(found, getattr(np, name)(a, axis, keepdims=keepdims))


@given(arrays(), st.data(), st.integers(0, 3))
def test_diff(device, a, data, n):
    axis = data.draw(st.integers(-a.ndim, a.ndim - 1))
    found = tw.diff(a, n, axis, device=device)
    assert found is a if n == 0 else assert_same(found, np.diff(a, n, axis)) is None


@given(arrays(), st.data())
def test_sorts(device, a, data):
    axis = data.draw(axes_of(a))
    assert_same(tw.sort(a, axis, device=device), np.sort(a, axis))
    assert_same(tw.argsort(a, axis, device=device), np.argsort(a, axis, kind="stable"))
    stable = tw.sort(a, axis, "stable", device=device)
    assert stable.tobytes() == np.sort(a, axis, "stable").astype(stable.dtype).tobytes()


@given(arrays(), st.data())
def test_descending_sorts(device, a, data):
    axis = data.draw(axes_of(a))
    order = np.argsort(falling(a), axis, kind="stable")
    assert_same(tw.argsort(a, axis, descending=True, device=device), order)
    assert_same(tw.sort(a, axis, descending=True, device=device), np.take_along_axis(a, order, axis))


@given(arrays(), st.data())
def test_lexsort(device, a, data):
    keys = [a, *data.draw(st.lists(arrays(shape=a.shape), max_size=2))]
    axis, falls = data.draw(st.integers(-a.ndim, a.ndim - 1)), [data.draw(st.booleans()) for _ in keys]
    assert_same(tw.lexsort(keys, axis, device=device), np.lexsort(keys, axis))
    expected = np.lexsort(
        [falling(key) if flag else key for key, flag in zip(keys, falls, strict=True)], axis
    )
    assert_same(tw.lexsort(keys, axis, descending=falls, device=device), expected)


@given(arrays(), st.data(), st.sampled_from(["raise", "wrap", "clip"]))
def test_take(device, a, data, mode):
    axis, shape = data.draw(axes_of(a)), npst.array_shapes(min_dims=0, max_dims=2, min_side=0, max_side=3)
    indices = data.draw(npst.arrays(st.sampled_from(["i1", "i4", "i8"]), shape, elements=st.integers(-8, 8)))
    try:
        expected = np.take(a, indices, axis, mode=mode)
    except IndexError:
        assume(a.size > 0 or axis is None)
        with pytest.raises(IndexError, match="out of bounds"):
            tw.take(a, indices, axis, mode=mode, device=device)
    else:
        assert_same(tw.take(a, indices, axis, mode=mode, device=device), expected)


@given(arrays())
def test_nonzero(device, a):
    assert_same(tw.nonzero(a, device=device), np.nonzero(a))


@given(st.data(), st.sampled_from(INTEGERS[:-1]), st.integers(0, 20))
def test_bincount(device, data, dtype, minlength):
    x = data.draw(npst.arrays(dtype, flat, elements=st.integers(0, 12)))
    assert_same(tw.bincount(x, minlength=minlength, device=device), np.bincount(x, minlength=minlength))
    weights = data.draw(terms(shape=x.shape))
    assume(x.size > 0 and np.abs(weights.astype(float)).sum() < 2**53)
    found = tw.bincount(x, weights, minlength, device=device)
    assert_sums(found, lambda items: np.bincount(x, items, minlength), weights.astype(float))


@given(arrays(), st.data(), st.booleans())
def test_median(device, a, data, keepdims):
    axis = data.draw(axes_of(a) | st.sets(st.integers(0, a.ndim - 1), min_size=1).map(tuple))
    assume(a.size > 0 and compare_exactly(a, np.zeros(0)))
    expected = np.median(a, axis, keepdims=keepdims)
    # NumPy's sum of the middle two can overflow.
    assume(np.isinf(a).any() or not np.isinf(expected).any())
    assume(a.dtype.kind != "f" or not (np.isfinite(a) & (np.abs(a) > np.finfo(a.dtype).max / 2)).any())
    assert_same(tw.median(a, axis, keepdims=keepdims, device=device), expected)


shares = st.integers(0, 16).map(lambda n: n / 16)


@given(
    arrays(st.sampled_from(INTEGERS + FLOATS), allow_infinity=False, min_value=-1000, max_value=1000),
    shares | st.lists(shares, min_size=1).map(np.array) | st.lists(st.floats(0, 1), min_size=1),
    st.sampled_from(["linear", "lower", "higher", "nearest", "midpoint"]),
    st.data(),
)
def test_quantile(device, a, q, method, data):
    options = {"axis": data.draw(axes_of(a)), "method": method, "keepdims": data.draw(st.booleans())}
    is_an_item = method not in ("linear", "midpoint")
    assume(a.size > 0 and (is_an_item or compare_exactly(a, np.zeros(0))))
    found, expected = tw.quantile(a, q, **options, device=device), np.quantile(a, q, **options)
    if not is_an_item:
        # NumPy subtracts in the items' type, where integers overflow and narrow floats round.
        expected = np.quantile(a.astype(float), q, **options).astype(expected.dtype)
    if found.dtype == "f2":
        np.testing.assert_array_max_ulp(found, expected)
    else:
        assert_same(found, expected)


def test_what_would_be_rounded_or_misread_is_refused(device):
    big = np.array([2**60 + 1, 3, 2**61])
    for error, words, call in [
        (OverflowError, "method='lower'", lambda: tw.median(big, device=device)),
        (OverflowError, "reduce_by_key", lambda: tw.bincount([0, 0], [2**53, 1], device=device)),
        (OverflowError, "64 bits", lambda: tw.bincount([0] * 4, [2**62] * 4, device=device)),
        (OverflowError, "index", lambda: tw.take(big, np.uint64(2**64 - 1), device=device)),
        (IndexError, "index -4 is out of bounds", lambda: tw.take(big, [0, -4], device=device)),
        (TypeError, "nonzero", lambda: tw.take(big, big > 3, device=device)),
        (TypeError, "integers", lambda: tw.bincount([1.0], device=device)),
        (ValueError, "negative", lambda: tw.bincount([1, -1], device=device)),
        (ValueError, "from 0 to 1", lambda: tw.quantile(big, [0.5, np.nan], device=device)),
        (ValueError, "at least one item", lambda: tw.median([], device=device)),
        (ValueError, "one shape", lambda: tw.lexsort([big, big[1:]], device=device)),
        (MemoryError, "", lambda: tw.bincount([2**55], device=device)),
    ]:
        with pytest.raises(error, match=words or None):
            call()
    assert_same(tw.quantile(big, 0.5, method="lower", device=device), big[0])
    assert_same(tw.quantile([1, np.inf, np.nan], 0, device=device), np.float64("nan"))
    assert_same(tw.quantile([1, 2, np.inf], [0.5, 0.6], device=device), np.array([2, np.inf]))


@given(arrays(), st.tuples(st.booleans(), st.booleans(), st.booleans()))
def test_unique(device, a, wanted):
    assert_same(tw.unique(a, *wanted, device=device), np.unique(a, *wanted))


@given(arrays(shape=flat), arrays(), st.sampled_from(["left", "right"]))
def test_searchsorted(device, a, v, side):
    assume(compare_exactly(a, v))
    assert_same(tw.searchsorted(np.sort(a), v, side, device=device), np.searchsorted(np.sort(a), v, side))


@given(arrays(), arrays(), st.booleans())
def test_isin(device, a, members, invert):
    assume(compare_exactly(a, members))
    expected = (a[..., None] == members.ravel()).any(-1) ^ invert
    assert_same(tw.isin(a, members, invert=invert, device=device), expected)


# NumPy finds even bins by arithmetic in the items' type, which is too coarse in float16 to agree with its edges.
@given(
    arrays(st.sampled_from(INTEGERS + FLOATS[1:]), min_value=-1e6, max_value=1e6),
    st.integers(1, 20),
    st.none() | st.just((-3, 100)) | st.just((0.5, 2.0)),
    st.booleans(),
)
def test_even_histogram(device, a, bins, limits, density):
    assume(compare_exactly(a, np.zeros(0)))
    try:
        expected = np.histogram(a, bins, limits, density)
    except ValueError:
        with pytest.raises(ValueError, match="Too many bins"):
            tw.histogram(a, bins, limits, density, device=device)
    else:
        assert_same(tw.histogram(a, bins, limits, density, device=device), expected)


@given(arrays(), arrays(st.sampled_from(INTEGERS + FLOATS), flat, allow_nan=False))
def test_histogram_with_edges(device, a, edges):
    assume(edges.size >= 2 and compare_exactly(a, edges))
    assert_same(tw.histogram(a, np.sort(edges), device=device), np.histogram(a, np.sort(edges)))


@pytest.mark.parametrize("dtype", [dtype for dtype in DTYPES if dtype.itemsize >= 4], ids=str)
def test_long_arrays(device, dtype):
    """These take the paths for many items: several tiles or threads, ordered needles, and flags."""
    length = 5000 if device == "virtual" else 150_000
    a = np.random.default_rng(1).integers(0, length, length).astype(dtype)
    a -= a.dtype.type(0 if dtype.kind == "u" else 99)
    ordered, members = np.sort(a), a[:999]
    assert_same(tw.sort(a, device=device), ordered)
    assert_same(tw.argsort(a, device=device), np.argsort(a, kind="stable"))
    assert_same(tw.unique(a, return_counts=True, device=device), np.unique(a, return_counts=True))
    assert_same(tw.searchsorted(ordered, a, device=device), np.searchsorted(ordered, a))
    assert_same(tw.isin(a, members, device=device), np.isin(a, members))
    assert_same((tw.argmin(a, device=device), tw.max(a, device=device)), (np.argmin(a), np.max(a)))


@pytest.mark.parametrize(("dtype", "length", "distinct"), [("f4", 300_000, 999), ("i8", 2_000_000, 180_000)])
def test_unique_of_many_repeats(device, dtype, length, distinct):
    """The virtual GPU first drops repeats, after one or two passes on a hash."""
    random = np.random.default_rng(1)
    a = random.choice((random.normal(size=distinct) * 1e15).astype(dtype), length)
    if dtype == "f4":
        a[[0, 1, 2, -1]] = 0.0, -0.0, np.nan, -np.nan
    assert_same(tw.unique(a, device=device), np.unique(a))


@pytest.mark.parametrize("axes", [(), (1, 2), (2, 0), (0, 3), (3, 1, 0), (0, 1, 2, 3)])
def test_reductions_over_several_axes(device, axes):
    """Some are neighbours, some have only an axis of one item between them, and some must be moved."""
    a = np.random.default_rng(1).integers(-99, 99, (3, 1, 4, 5), "i1")
    for name in ["sum", "max"]:
        for keepdims in [False, True]:
            found = getattr(tw, name)(a, axes, keepdims=keepdims, device=device)
            assert_same(found, getattr(np, name)(a, axes, keepdims=keepdims))


def test_scalars_and_lists(device):
    assert_same(tw.sum(np.float32(2), device=device), np.float32(2))
    for name in ["sum", "argmax", "cumsum"]:
        assert_same(getattr(tw, name)(np.array(3), 0, device=device), getattr(np, name)(np.array(3), 0))
    assert_same(tw.cumsum(3, device=device), np.cumsum(3))
    assert_same(tw.argsort(np.array(3), device=device), np.argsort(np.array(3)))
    assert_same(tw.searchsorted([1, 2, 3], 2.5, device=device), np.searchsorted([1, 2, 3], 2.5))
    assert_same(tw.isin(2, [1, 2], device=device), np.isin(2, [1, 2]))
    assert_same(tw.sort(np.broadcast_to([2, 1], (2, 2)), device=device), np.array([[1, 2], [1, 2]]))
    assert_same(tw.isin([-1, 5], np.array([2**64 - 1, 5], "u8"), device=device), np.array([False, True]))


def test_any_byte_but_zero_is_true(device):
    mask = np.array([2, 255, 0], "u1").view(bool)
    assert_same(tw.sum(mask, device=device), np.int64(2))
    assert_same(tw.unique(mask, device=device), np.array([False, True]))


def test_results_are_writable_and_apart_from_their_input(device):
    a = np.array([7])
    for result in [tw.sort(a, device=device), tw.unique(a, device=device), tw.cumsum(a, device=device)]:
        result[0] = 1
    assert a[0] == 7
    frozen = np.frombuffer(np.array([1.0, 2.0]).tobytes())
    edges = tw.histogram(a, frozen, device=device)[1]
    assert edges.flags.writeable and not np.shares_memory(edges, frozen)
