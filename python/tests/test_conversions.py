"""Particular inputs that NumPy or another library would round, narrow or merge."""

import math

import numpy as np
import pytest
from support import assert_same

import truewarp as tw

BIG = 2**53 + 1


def test_lists_keep_their_integers():
    assert_same(tw.sort([2**63 + 1, 1]), np.array([1, 2**63 + 1], "u8"))
    assert_same(tw.sum([np.uint64(1), np.int8(-2)]), np.int64(-1))
    assert_same(tw.sort([[BIG], [2.0]], 0), np.array([[2], [BIG]]))
    assert_same(tw.sort([2**70, 0.5]), np.array([0.5, 2.0**70]))
    for numbers in [
        [BIG, 0.5],
        [0.5, np.int64(BIG)],
        [-1, 2**63],
        [2**64],
        [np.array([BIG]), np.array([0.5])],
    ]:
        with pytest.raises(OverflowError, match="no dtype holds"):
            tw.sort(numbers)


def test_nans_beside_integers(device):
    nans, integers = np.array([1, math.nan]), np.array([0, 1, 2**63 - 1])
    assert tw.searchsorted(integers, nans, device=device).tolist() == [1, 3]
    assert tw.searchsorted(nans, integers, "right", device=device).tolist() == [0, 1, 1]
    assert tw.isin(integers, nans, device=device).tolist() == [False, True, False]
    assert tw.HashSet(nans.astype("f2"), device=device).contains([math.nan, BIG, 0.5]).tolist() == [1, 0, 0]
    assert tw.histogram(nans, [0, BIG], device=device)[0].tolist() == [1]


def test_the_range_of_a_histogram_is_not_rounded(device):
    stamps = 2**60 + np.array([200, 201, 9000, 9001])
    counts, edges = tw.histogram(stamps, 2, (stamps[1], stamps[2]), device=device)
    assert counts.tolist() == [1, 1] and edges.tolist()[0] <= int(stamps[1])
    assert tw.histogram([0], np.int8([-100, 100]), density=True, device=device)[0].tolist() == [1 / 200]


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("pandas", lambda pd: pd.Series([BIG, None], dtype="Int64")),
        ("pandas", lambda pd: pd.array([True, None])),
        ("pandas", lambda pd: pd.Index([0.5, None], dtype="Float64")),
        ("pandas", lambda pd: pd.Series([BIG], dtype="category").reindex([0, 1])),
        ("pandas", lambda pd: pd.DataFrame({"a": pd.array([BIG, None])})),
        ("pandas", lambda pd: [pd.array([BIG, None])]),
        ("pyarrow", lambda pa: pa.array([BIG, None])),
        ("pyarrow", lambda pa: pa.chunked_array([[0.5], [None]])),
        ("pyarrow", lambda pa: pa.array([BIG, None]).dictionary_encode("encode")),
        ("pyarrow", lambda pa: pa.table({"a": [BIG, None]})),
        ("polars", lambda pl: pl.Series([BIG, None])),
        ("polars", lambda pl: pl.Series([[BIG, None]], dtype=pl.Array(pl.Int64, 2))),
        ("polars", lambda pl: pl.DataFrame({"a": [BIG, None]})),
    ],
)
def test_nulls_are_refused(name, make):
    column = make(pytest.importorskip(name))
    for function in [tw.unique, tw.HashSet, tw.HashSet([1]).contains, tw.HyperLogLog().add]:
        with pytest.raises(ValueError, match="has nulls"):
            function(column)


@pytest.mark.parametrize(
    ("name", "maker"), [("pandas", "DataFrame"), ("polars", "DataFrame"), ("pyarrow", "table")]
)
def test_a_frame_keeps_its_integers(name, maker):
    frame = getattr(pytest.importorskip(name), maker)
    assert_same(tw.sort(frame({"a": [3, 1], "b": [0.5, math.nan]}), 0), np.array([[1, 0.5], [3, math.nan]]))
    assert_same(tw.max(frame({"a": [BIG], "b": np.ones(1, "u8")})), np.int64(BIG))
    with pytest.raises(OverflowError, match="no dtype holds"):
        tw.max(frame({"a": [BIG], "b": [0.5]}))


def test_jax_without_64_bits():
    jnp = pytest.importorskip("jax.numpy")
    large = jnp.full(2, 2**31 - 1)
    for call in [
        lambda: tw.sum(large),
        lambda: tw.reduce_by_key([2**40, 2**41], large, "max"),
        lambda: tw.HashMap([1], [0.1]).get(jnp.ones(1, int)),
        lambda: tw.decompress(tw.compress([0.1]), like=large),
    ]:
        with pytest.raises(OverflowError, match="jax_enable_x64"):
            call()
    with pytest.raises(TypeError, match="outside `jax.jit`"):
        pytest.importorskip("jax").jit(tw.sum)(large)
    assert tw.argsort(large).dtype == jnp.int32
    density, edges = tw.histogram(jnp.arange(2), 10, density=True)
    assert isinstance(density, type(large)) and edges.tolist() == np.linspace(0, 1, 11).tolist()


def test_torch_gets_its_own_type_of_sums(device):
    torch = pytest.importorskip("torch")
    a, keys = torch.full((2, 2), 200, dtype=torch.uint8), torch.zeros(2)
    for found, expected in [
        (tw.sum(a, device=device), a.sum()),
        (tw.sum(a, 0, device=device), a.sum(0)),
        (tw.cumsum(a, device=device), a.ravel().cumsum(0)),
        (tw.cumsum(a, 1, device=device), a.cumsum(1)),
        (tw.segmented_reduce(a[0], [0, 2], device=device), a[:1].sum(1)),
        (tw.reduce_by_key(keys, a[0], device=device)[1], a[:1].sum(1)),
        (tw.HashMap(keys, a[0], "sum", device=device).items()[1], a[:1].sum(1)),
    ]:
        torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("name", ["torch", "jax.numpy", "ml_dtypes"])
def test_bfloat16_gives_the_results_of_float32_rounded_once(device, name):
    module = pytest.importorskip(name)
    if name == "torch":
        narrow, widen = (lambda a: module.tensor(a).bfloat16()), (lambda a: a.float().numpy())
    else:
        make = np.asarray if name == "ml_dtypes" else module.asarray
        narrow, widen = (lambda a: make(a).astype(module.bfloat16)), (lambda a: np.asarray(a, "f4"))
    a = narrow(np.random.default_rng(1).integers(-40, 99, (30, 40)).astype("f4") / 4)
    specials = narrow(np.float32([1e38, -0.0, math.nan, -math.inf, 0, 1e-30, -math.nan]))
    for function in [
        tw.sum,
        tw.cumsum,
        tw.min,
        tw.max,
        tw.sort,
        lambda a, axis, device: tw.topk(a, 2, axis)[0],
    ]:
        for items, axis in [(a, None), (a, 0), (a.T, 1), (specials, 0)]:
            found, expected = function(items, axis, device=device), function(widen(items), axis, device="cpu")
            assert found.dtype == a.dtype
            np.testing.assert_array_equal(widen(found), widen(narrow(expected)))
    for function in [
        lambda a: tw.diff(a, device=device),
        lambda a: tw.argsort(a, device=device),
        lambda a: tw.argmax(a, device=device),
        lambda a: tw.unique(a, device=device),
        lambda a: tw.isin(a, [0, 0.25, 1e38], device=device),
        lambda a: tw.searchsorted(np.float16([0, 1]), a, device=device),
        lambda a: tw.histogram(a, [-1, 0.1, 7], device=device)[0],
        lambda a: tw.join(a, [0, 1], device=device)[0],
        lambda a: tw.reduce_by_key(a, a, device=device)[1],
        lambda a: tw.HashMap(a, a, "max", device=device).get(a),
        lambda a: tw.sort(tw.HashSet(a, device=device).keys()),
    ]:
        for items in [a[0], specials]:
            np.testing.assert_array_equal(widen(function(items)), widen(narrow(function(widen(items)))))
    bloom = tw.BloomFilter(99, dtype="bfloat16")
    bloom.add(specials)
    assert bloom.contains([0, 1e38, math.nan]).tolist() == [True, False, True]
