"""Hash tables against Python's own, and the sketches."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import INTEGERS, arrays, assert_same, dtypes, flat

import truewarp as tw


def as_python(keys):
    return ["nan" if np.isnan(key) else key for key in keys.tolist()]


@st.composite
def batches(draw, count):
    dtype = st.just(draw(dtypes))
    return [draw(arrays(dtype, flat)) for _ in range(count)]


@given(batches(4))
def test_set(device, keys):
    first, added, removed, asked = keys
    table, model = tw.HashSet(first, device=device), set(as_python(first))
    assert table.add(added) == len(set(as_python(added)) - model)
    model |= set(as_python(added))
    assert table.discard(removed) == len(model & set(as_python(removed)))
    model -= set(as_python(removed))
    assert_same(table.contains(asked), np.array([key in model for key in as_python(asked)], bool))
    assert (len(table), set(as_python(table.keys())), table.keys().dtype.name) == (
        len(model),
        model,
        first.dtype.name,
    )


RULES = {"first": lambda a, b: a, "last": lambda a, b: b, "sum": np.add, "min": np.minimum, "max": np.maximum}


@given(batches(2), st.data(), st.sampled_from(list(RULES)))
def test_map(device, batch, data, rule):
    keys, asked = batch
    # Small whole numbers, whose sums are exact in any order.
    dtype = data.draw(st.sampled_from([*INTEGERS, np.dtype("f4"), np.dtype("f8")]))
    values = np.array([data.draw(st.integers(-99, 99)) for _ in keys], int).astype(dtype)
    half, model = keys.size // 2, {}
    table = tw.HashMap(keys[:half], values[:half], rule, device=device)
    table.insert(keys[half:], values[half:])
    if rule == "sum":
        dtype = values.sum().dtype
        values = values.astype(dtype)
    for key, value in zip(as_python(keys), values, strict=True):
        model[key] = RULES[rule](model[key], value) if key in model else value
    assert_same(table.get(asked, 7), np.array([model.get(key, 7) for key in as_python(asked)], dtype))
    assert_same(table.contains(asked), np.array([key in model for key in as_python(asked)], bool))
    found_keys, found_values = table.items()
    assert dict(zip(as_python(found_keys), found_values, strict=True)) == model
    assert (table.discard(keys), len(table)) == (len(model), 0)


@given(batches(2), st.sampled_from(["inner", "left"]))
def test_join(device, keys, how):
    left, right = map(as_python, keys)
    unmatched = [-1] if how == "left" else []
    pairs = [
        (i, j) for i, a in enumerate(left) for j in [j for j, b in enumerate(right) if a == b] or unmatched
    ]
    assert_same(tw.join(*keys, how, device=device), tuple(np.array(pairs, np.intp).reshape(-1, 2).T))


def test_each_table_has_a_secret_seed():
    keys = np.arange(999)
    assert tw.HashSet(keys).keys().tolist() != tw.HashSet(keys).keys().tolist()
    assert tw.HashMap(keys, keys).items()[0].tolist() != tw.HashMap(keys, keys).items()[0].tolist()


def test_keys_must_fit(device):
    table = tw.HashSet(np.array([1, 2], "u1"), device=device)
    assert (2 in table, 3 in table) == (True, False)
    with pytest.raises(TypeError, match="float64 do not fit uint8"):
        table.add([1.5])
    with pytest.raises(TypeError, match="int64 do not fit uint8.* index 1"):
        table.add(np.array([3, 257]))
    assert table.contains(np.array([257, 1, 3])).tolist() == [False, True, False]


def test_an_empty_table_takes_its_types_from_its_first_batch(device):
    ids = 2**60 + np.arange(3)
    for empty in [[], (), np.array([])]:
        members, totals = tw.HashSet(empty, device=device), tw.HashMap(empty, empty, "sum", device=device)
        assert (members.add([]), totals.insert([], []), members.discard(ids)) == (0, 0, 0)
        assert not members.contains(ids).any() and totals.get(ids, 7).tolist() == [7] * 3
        assert members.add(ids) == totals.insert(ids, ids) == 3 and totals.insert(ids, [1, 1, 1]) == 0
        assert_same((np.sort(members.keys()), totals.get(ids)), (ids, ids + 1))
    declared = tw.HashSet(np.empty(0, "i8"), device=device)
    assert declared.add(np.int8([1])) + declared.add(ids) == 4


def test_one_insert_can_combine_otherwise(device):
    table = tw.HashMap([7], [True], device=device)
    table.insert([7, 7], [-3, 1], "sum")
    assert_same(table.get([7]), np.array([-1]))
    table.insert([7], [5])
    assert (table.combine, table.get([7]).tolist()) == ("last", [5])


@pytest.mark.parametrize("dtype", ["i2", "i8", "f4"])
def test_sketches_pickle_and_merge(device, dtype):
    keys = np.arange(3000).astype(dtype)
    for make in [tw.HyperLogLog, lambda **options: tw.BloomFilter(keys.size, **options)]:
        whole, first, second = (
            make(dtype=dtype),
            make(dtype=dtype, device=device),
            make(dtype=dtype, device=device),
        )
        for sketch, part in [(whole, keys), (first, keys[:2000]), (second, keys[1000:])]:
            sketch.add(part)
        merged = first | pickle.loads(pickle.dumps(second))
        first.merge(second)
        first.merge(first)
        assert merged.to_bytes() == first.to_bytes() == whole.to_bytes()
        if isinstance(merged, tw.HyperLogLog):
            assert merged.estimate() == pytest.approx(keys.size, rel=0.03)
        else:
            assert merged.contains(keys).all() and merged.contains(-1 - keys).mean() < 0.02
            assert keys[0] in merged


def test_a_pickle_names_only_what_is_public():
    stored = pickle.dumps(tw.HyperLogLog(4, "i4"))
    assert b"truewarp" in stored and b"truewarp._" not in stored


def test_sketches_that_differ_do_not_merge():
    with pytest.raises(ValueError, match="cannot be merged"):
        tw.HyperLogLog(10).merge(tw.HyperLogLog(11))
    with pytest.raises(TypeError, match="float64 keys"):
        tw.HyperLogLog().merge(tw.HyperLogLog(dtype=float))
    with pytest.raises(ValueError, match="cannot be read as a sketch"):
        tw.HyperLogLog.from_bytes(tw.HyperLogLog().to_bytes()[:-1])
