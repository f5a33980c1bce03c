"""Arrays as users have them, and what it means to give NumPy's answer."""

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
FLOATS = [np.dtype(f"f{size}") for size in (2, 4, 8)]
DTYPES = [np.dtype(bool), *INTEGERS, *FLOATS]

dtypes = st.sampled_from(DTYPES)
shapes = npst.array_shapes(min_dims=1, max_dims=3, min_side=0, max_side=7)
flat = st.tuples(st.integers(0, 40))


def _read_only(array):
    array.flags.writeable = False
    return array


def _misaligned(array):
    return np.ndarray(array.shape, array.dtype, bytearray(b"\0" + array.tobytes()), offset=1)


LAYOUTS = [
    lambda array: array,
    lambda array: np.flip(np.flip(array).copy()),
    lambda array: np.stack([array, array], -1)[..., 0],
    lambda array: array.astype(array.dtype.newbyteorder()),
    lambda array: array.copy("F"),
    _read_only,
    _misaligned,
]


@st.composite
def arrays(draw, dtype=dtypes, shape=shapes, **limits):
    """Half of them hold few distinct values, so that there are ties and matches."""
    dtype = draw(dtype)
    items = npst.from_dtype(dtype, **(limits if dtype.kind == "f" else {}))
    if dtype.kind != "b" and draw(st.booleans()):
        items = st.sampled_from([0, 1, 2, *draw(st.lists(items, max_size=3))])
    return draw(st.sampled_from(LAYOUTS))(draw(npst.arrays(dtype, shape, elements=items, fill=st.nothing())))


def terms(**options):
    """Their sums stay finite."""
    return arrays(min_value=-64, max_value=64, **options)


def axes_of(array):
    return st.none() | st.integers(-array.ndim, array.ndim - 1)


def falling(array):
    """Keys that rise where the items fall. NaNs stay."""
    return -array if array.dtype.kind == "f" else ~array


def assert_same(found, expected):
    if isinstance(expected, tuple):
        assert isinstance(found, tuple)
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
        return
    assert isinstance(found, np.ndarray) == isinstance(expected, np.ndarray)
    expected = np.asarray(expected)
    np.testing.assert_array_equal(found, expected.astype(expected.dtype.newbyteorder("=")), strict=True)


def assert_sums(found, add, array):
    """`add` is NumPy's sum or running sum. The tolerance is the manual's."""
    expected = add(array)
    if array.dtype.kind != "f":
        return assert_same(found, expected)
    assert (type(found), found.shape, found.dtype.name) == (
        type(expected),
        expected.shape,
        expected.dtype.name,
    )
    count, magnitude = add(np.ones(array.shape)), add(np.abs(array.astype(float)))
    assert np.all(np.abs(found.astype(float) - expected) <= count * np.finfo(array.dtype).eps * magnitude)
