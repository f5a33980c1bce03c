"""`out` gets the result that a call would give, or is left as it was."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import LAYOUTS, assert_same, terms

import truewarp as tw

CALLS = [
    *(
        (name, (0,))
        for name in ["sum", "min", "max", "argmin", "argmax", "cumsum", "sort", "argsort", "median"]
    ),
    *((name, (None,)) for name in ["sum", "cumsum", "sort"]),
    ("diff", (0,)),
    ("diff", (1,)),
    ("take", ([0, -1],)),
    ("isin", ([1, 2],)),
    ("quantile", ([0.5, 1],)),
]


@given(terms().filter(lambda a: a.size > 0 and np.abs(a.astype(float)).max() < 2**53), st.data())
def test_any_layout(device, a, data):
    for name, arguments in CALLS:
        expected = np.asarray(getattr(tw, name)(a, *arguments, device=device))
        out = np.zeros_like(expected)
        out = data.draw(st.sampled_from(LAYOUTS[:5]))(out) if out.ndim else out
        assert getattr(tw, name)(a, *arguments, out=out, device=device) is out
        assert_same(out.astype(out.dtype.name), expected)


def test_out_may_overlap_an_argument(device):
    a = np.array([3, 1, 2, 0])
    tw.cumsum(a[:3], out=a[1:], device=device)
    assert a.tolist() == [3, 3, 4, 6]
    assert tw.sort(a, descending=True, out=a, device=device).tolist() == [6, 4, 3, 3]
    tw.topk(a, 2, out=(a[2:], a[:2]), device=device)
    assert a.tolist() == [0, 1, 6, 4]


def test_a_result_that_does_not_fit_writes_nothing(device):
    a, narrow, frozen = np.array([100, 200]), np.zeros(2, "u1"), np.frombuffer(bytes(16), "i8")
    for error, words, call in [
        (TypeError, "does not fit", lambda: tw.cumsum(a, out=narrow, device=device)),
        (TypeError, "does not fit", lambda: tw.topk(a, 2, out=(narrow, np.zeros(2, "M8[s]")), device=device)),
        (IndexError, "out of bounds", lambda: tw.take(a, [0, 2], out=narrow, device=device)),
        (ValueError, "shape", lambda: tw.sum(a, out=narrow, device=device)),
        (ValueError, "read-only", lambda: tw.sort(a, out=frozen, device=device)),
        (TypeError, "not a list", lambda: tw.sort(a, out=[0, 0], device=device)),
        (TypeError, "tuple of 2", lambda: tw.topk(a, 2, out=narrow, device=device)),
    ]:
        with pytest.raises(error, match=words):
            call()
    assert not narrow.any() and not frozen.any()
    assert tw.sort(a, out=narrow, device=device).tolist() == [100, 200]


@pytest.mark.parametrize("place", ["cpu", "cuda"])
def test_tensors(place):
    torch = pytest.importorskip("torch")
    if place == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    items, out = torch.tensor([3.0, 1.0, 2.0], device=place), torch.zeros(3, 2, device=place)
    tw.sort(items, out=out[:, 0])
    tw.cumsum(np.float32([1, 2]), out=out[2])
    assert out.tolist() == [[1, 0], [2, 0], [1, 3]]
    weights, saved = torch.ones(3, device=place, requires_grad=True), items.clone()
    loss = (weights * saved).sum()
    assert tw.sort(items, out=saved).tolist() == [1, 2, 3]
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()
    with pytest.raises(ValueError, match="gradients"):
        tw.sort(items, out=weights)
