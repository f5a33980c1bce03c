"""The usual calls take a native shortcut, which must answer as the general code does."""

import itertools
import sys

import numpy as np
import pytest
from support import DTYPES, assert_same

import truewarp as tw

AXES = [None, 0, 1, -1, -3]
CALLS = [
    *(
        (name, (axis,), {"keepdims": keepdims})
        for name in ["sum", "min", "max", "argmin", "argmax"]
        for axis, keepdims in itertools.product(AXES, [False, True])
    ),
    *((name, (), {"axis": axis}) for name in ["cumsum", "sort", "argsort"] for axis in AXES),
    *(("topk", (k, axis), {"largest": k == 2}) for k in [0, 2, 3] for axis in AXES),
    *((name, (), {}) for name in ["sum", "cumsum", "sort", "argsort"]),
    ("sort", (0, "stable"), {}),
    *((name, (), {"descending": True}) for name in ["sort", "argsort"]),
]


@pytest.fixture(params=["numpy", "torch on cpu", "torch on cuda", "cupy"])
def library(request):
    """How to make an array, the name of its device, and how to read one."""
    name, *place = request.param.split()
    if name == "numpy":
        return np.asarray, "cpu", lambda a: a
    module = pytest.importorskip(name)
    if name == "cupy":
        if not module.cuda.is_available():
            pytest.skip("no GPU")
        return module.asarray, "cuda", module.asnumpy
    if not hasattr(module.Tensor, "__dlpack_c_exchange_api__"):
        pytest.skip("this PyTorch has no C exchange API")
    if place[1] == "cuda" and not module.cuda.is_available():
        pytest.skip("no GPU")
    return lambda a: module.tensor(a, device=place[1]), place[1], lambda a: a.cpu().numpy()


def assert_direct(library, function, *args, **options):
    """Naming the device takes the general way, which also opens the stream."""
    _, device, read = library
    expected, entered = function(*args, **options, device=device), []
    sys.setprofile(lambda frame, event, _: event == "call" and entered.append(frame.f_code.co_name))
    try:
        found = function(*args, **options)
    finally:
        sys.setprofile(None)
    assert entered == ["entry"] and type(found) is type(expected)
    for own, other in zip(found, expected, strict=True) if type(found) is tuple else [(found, expected)]:
        assert type(own) is type(other)
        assert_same(read(own), read(other))


@pytest.mark.parametrize("dtype", DTYPES)
def test_usual_calls_run_no_python_and_agree(library, dtype):
    make, device, _ = library
    if device == "cuda" and dtype.name not in ("bool", "uint8", "float32"):
        pytest.skip("the other types would only compile more kernels")
    values = np.random.default_rng(1).integers(0, 5, (3, 4, 5)).astype(dtype)
    a = make(values)
    for name, args, options in CALLS:
        assert_direct(library, getattr(tw, name), a, *args, **options)
    for side in ["left", "right"] if dtype.kind != "b" else []:
        assert_direct(library, tw.searchsorted, make(np.sort(values, None)), a, side)
        assert_direct(library, tw.isin, a, make(values[0, 0]), invert=side == "right")
        assert_direct(library, tw.unique, a, return_counts=side == "right")


def test_any_byte_but_zero_is_true_along_an_axis(device):
    mask = np.array([[2, 255, 0], [9, 0, 1]], "u1").view(bool)
    plain, options = mask.view("u1") != 0, {} if device == "cpu" else {"device": device}
    for name, axis in itertools.product(["sum", "cumsum", "max", "argmax", "sort"], [0, 1]):
        assert getattr(tw, name)(mask, axis, **options).tobytes() == getattr(np, name)(plain, axis).tobytes()
    assert tw.argsort(mask, **options).tolist() == [[2, 0, 1], [1, 0, 2]]
    assert [each.tobytes()[0] for each in tw.topk(mask, 1, **options)] == [1, 0]


def test_unusual_arguments_are_left_to_the_general_code():
    a = np.arange(6).reshape(2, 3)
    assert_same(tw.sum(a, (0, 1), keepdims=1), np.sum(a, keepdims=True))
    assert_same(tw.sum(a=a, axis=np.int8(-1)), a.sum(1))
    for error, call in [
        (np.exceptions.AxisError, lambda: tw.sum(a, 2)),
        (np.exceptions.AxisError, lambda: tw.sort(a, -3)),
        (ValueError, lambda: tw.topk(a, -1)),
        (ValueError, lambda: tw.topk(a, 4)),
        (ValueError, lambda: tw.sort(a, kind="bubble")),
        (ValueError, lambda: tw.searchsorted(a, a)),
        (TypeError, lambda: tw.sum(a, dtype=float)),
        (TypeError, lambda: tw.sum(np.ma.masked_equal(a, 1))),
    ]:
        with pytest.raises(error):
            call()


def test_tensors_with_more_than_dlpack_tells():
    torch = pytest.importorskip("torch")
    t = torch.tensor([1.0, 3.0, 2.0])
    assert tw.sort(t).tolist() == [1, 2, 3]
    assert tw.sort(t._neg_view()).tolist() == [-3, -2, -1]
    assert tw.sum(torch.nn.Parameter(t, requires_grad=False)).item() == 6
    assert tw.topk(t.bfloat16(), 1)[0].dtype == torch.bfloat16
    with pytest.raises(ValueError, match="gradients"):
        tw.sum(t.clone().requires_grad_())
    with pytest.raises(TypeError, match="complex64"):
        tw.sum(t.to(torch.complex64))
    references = sys.getrefcount(t), t._use_count()
    result = tw.cumsum(t)
    assert (sys.getrefcount(t), t._use_count()) == references and sys.getrefcount(result) == sys.getrefcount(
        t
    )


def test_isin_of_an_array_with_no_axes_is_an_array():
    found = tw.isin(np.array(3), np.array([3]))
    assert isinstance(found, np.ndarray) and found.shape == () and found
