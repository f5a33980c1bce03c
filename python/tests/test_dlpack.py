"""Arrays of other libraries. Those that are absent, or have no GPU, show as skipped."""

import contextlib
import subprocess
import sys
import threading
import types

import numpy as np
import pytest
from hypothesis import given
from support import arrays, assert_same

import truewarp as tw

SHUFFLED = np.random.default_rng(1).permutation(60).astype("i4").reshape(6, 10)


class Foreign:
    """An array of a library that is known only by the standard protocols."""

    def __init__(self, array, max_version=(1, 0)):
        self.array, self.max_version = array, max_version

    def __dlpack__(self, stream=None, max_version=None):
        return self.array.__dlpack__(stream=stream, max_version=self.max_version)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __array_namespace__(self):
        return types.SimpleNamespace(from_dlpack=lambda result: Foreign(np.from_dlpack(result)))


@given(arrays())
def test_any_strides_come_through(device, a):
    a = a if a.dtype.isnative and a.flags.aligned else a.astype(a.dtype.newbyteorder("="))
    for view in [a, a.T, a[::-2], np.broadcast_to(a, (2, *a.shape))]:
        found = tw.sort(Foreign(view), device=device)
        assert_same(found.array, np.sort(view))


def test_the_first_form_of_capsule_and_foreign_dtypes():
    assert_same(tw.sort(Foreign(SHUFFLED, max_version=None)).array, np.sort(SHUFFLED))
    with pytest.raises(TypeError, match="complex64"):
        tw.sum(Foreign(np.zeros(1, "c8")))


class Early:
    """A producer from before DLPack 1.0, and with no namespace."""

    def __init__(self, array):
        self.array = array
        self.__dlpack_device__ = array.__dlpack_device__

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


def test_a_producer_need_not_know_max_version():
    assert_same(tw.sort(Early(SHUFFLED)), np.sort(SHUFFLED))


def test_any_byte_but_zero_is_true(device):
    mask = Foreign(np.array([2, 9, 255, 9, 0], "u1").view(bool)[::2])
    assert tw.sum(mask, device=device).array == 2
    assert tw.unique(mask, device=device).array.view("u1").tolist() == [0, 1]


def test_the_read_only_flag_is_kept_both_ways():
    frozen = np.frombuffer(bytes(8))
    taken = tw._call.Call(None).take(frozen)
    assert not np.from_dlpack(taken).flags.writeable
    with pytest.raises(BufferError, match="read-only"):
        taken.__dlpack__()
    assert tw.sort(Foreign(frozen)).array.flags.writeable


COMPILED = """
import numpy as np, truewarp as tw, torch

def step(t, table):
    table.add(t)
    results = [f(t) for f in (tw.sum, tw.min, tw.max, tw.argmin, tw.argmax, tw.cumsum, tw.diff, tw.argsort)]
    results += [tw.sort(t * 2) + 1, tw.topk(t, 1)[1], tw.unique(t), tw.histogram(t)[0], table.contains(t + 1)]
    return [*results, tw.HashMap(t, t).get(t), tw.sort([2, 1]), tw.argsort(DAYS)]

DAYS = np.array([2, 1], "M8[D]")
compiled = torch.compile(step, backend="eager")
for t in [torch.tensor([3, 1, 2]), torch.tensor([0.5, 4, 1, 1])]:
    found, expected = ([each.tolist() for each in f(t, tw.HashSet())] for f in (compiled, step))
    assert found == expected
"""


def test_calls_work_inside_torch_compile():
    """It needs a process in which our first call is compiled."""
    pytest.importorskip("torch")
    run = subprocess.run([sys.executable, "-c", COMPILED], capture_output=True, text=True, check=False)
    assert (run.returncode, run.stderr) == (0, "")


@pytest.fixture(params=["torch on cpu", "torch on cuda", "cupy on cuda", "jax on cpu", "jax on cuda"])
def library(request):
    """How to make an array, and how to read one."""
    name, _, place = request.param.split()
    module = pytest.importorskip(name)
    if place == "cuda":
        skip_without_a_gpu()
    if name == "torch":
        return lambda a: module.tensor(a, device=place), lambda a: a.cpu().numpy()
    if name == "cupy":
        return module.asarray, module.asnumpy
    module.config.update("jax_enable_x64", True)
    request.addfinalizer(lambda: module.config.update("jax_enable_x64", False))
    return lambda a: module.device_put(a, module.devices(place)[0]), np.asarray


def skip_without_a_gpu():
    try:
        tw.sum([1], device="cuda")
    except tw.DeviceError as error:
        pytest.skip(str(error))


@pytest.mark.parametrize("device", [None, "cpu", "virtual"])
def test_results_stay_in_their_library_and_place(library, device):
    make, read = library
    a = make(SHUFFLED)
    for found, expected in [
        (tw.sort(a.T, device=device), np.sort(SHUFFLED.T)),
        (tw.sort(a[:0], device=device), SHUFFLED[:0]),
        (tw.sum(a[1:, ::3], device=device), np.array(SHUFFLED[1:, ::3].sum())),
        (tw.isin(a, [1, 2], device=device), np.isin(SHUFFLED, [1, 2])),
        (tw.histogram(a, make(np.array([0, 9, 99])), device=device)[0], np.array([9, 51])),
        (tw.sort(tw.HashSet(a, device=device).keys()), np.arange(60, dtype="i4")),
        (tw.decompress(tw.compress(make(SHUFFLED / 2), device=device), like=a, device=device), SHUFFLED / 2),
    ]:
        assert (type(found), found.__dlpack_device__()) == (type(a), a.__dlpack_device__())
        assert_same(read(found), expected)


def test_a_sketch_follows_its_keys(library):
    make, read = library
    a, sketch = make(SHUFFLED), tw.BloomFilter(100)
    sketch.add([99])
    sketch.add(a)
    assert sketch.device == ("cpu" if a.__dlpack_device__()[0] == 1 else "cuda:0")
    assert read(sketch.contains(a)).all() and sketch.contains([99]).all()


@pytest.mark.parametrize("name", ["torch", "cupy"])
def test_work_runs_after_the_producer_and_before_the_consumer(name):
    module = pytest.importorskip(name)
    skip_without_a_gpu()
    if name == "torch":
        streams = [module.cuda.stream(module.cuda.Stream()) for _ in range(2)]
        zeros = lambda count: module.zeros(count, dtype=module.int32, device="cuda")
    else:
        streams = [module.cuda.Stream(non_blocking=True), module.cuda.Stream.ptds]
        zeros = lambda count: module.zeros(count, "i4")
    table = tw.HashSet(np.empty(0, "i4"), device="cuda")
    for stream in [contextlib.nullcontext(), *streams] * 2:
        with stream:
            a = zeros(1 << 26)
            for _ in range(40):
                a += 1
            table.add(a[-9:])
            totals, found = tw.cumsum(a), table.contains(a)
            del a
            assert (int(totals[-1]), bool(found.all()), len(table)) == (40 << 26, True, 1)


def test_dropping_a_result_leaves_another_threads_capture_whole():
    torch = pytest.importorskip("torch")
    skip_without_a_gpu()
    a, graph = torch.arange(999, device="cuda"), torch.cuda.CUDAGraph()
    table = tw.HashSet(a)
    # Each is on another stream than the one that made it. The second also holds an argument of unknown streams.
    with torch.cuda.stream(torch.cuda.Stream()):
        held = [table.keys(), tw._call.Call(None, Early(a)).take(Early(a))]
    with torch.cuda.graph(graph):
        doubled = a * 2
        dropper = threading.Thread(target=held.clear)
        dropper.start()
        dropper.join()
        doubled += 1
    graph.replay()
    assert torch.equal(doubled, 2 * a + 1)


def test_a_dropped_result_is_reused_only_after_its_consumer_has_read_it():
    torch = pytest.importorskip("torch")
    skip_without_a_gpu()
    ones, zeros = (torch.full((1 << 20,), value, device="cuda") for value in (1, 0))
    table, consumer = tw.HashSet(ones.cumsum(0)), torch.cuda.Stream()
    tw.cumsum(zeros)
    with torch.cuda.stream(consumer):
        keys = table.keys()
        keys.sum()
        torch.cuda._sleep(1 << 30)
        total = keys.sum()
        del keys
    assert not consumer.query()
    overwritten = [tw.cumsum(zeros) for _ in range(4)]
    consumer.synchronize()
    assert int(total) == (1 << 19) * ((1 << 20) + 1) and not any(each.any() for each in overwritten)


def test_no_copy_is_made_on_the_way_in_or_out():
    cupy, torch = map(pytest.importorskip, ["cupy", "torch"])
    skip_without_a_gpu()
    for a, own_bytes in [
        (cupy.ones(1 << 28, "i8"), cupy.get_default_memory_pool().total_bytes),
        (torch.ones(1 << 28, dtype=torch.int64, device="cuda"), torch.cuda.memory_reserved),
    ]:
        tw.cumsum(a[:9])
        tw.trim()
        free, own = torch.cuda.mem_get_info()[0], own_bytes()
        totals = tw.cumsum(a)
        assert own_bytes() == own and free - torch.cuda.mem_get_info()[0] < 1.1 * totals.nbytes


def test_two_libraries_in_one_call():
    cupy, torch = map(pytest.importorskip, ["cupy", "torch"])
    skip_without_a_gpu()
    with cupy.cuda.Stream(non_blocking=True):
        found = tw.searchsorted(torch.arange(9, device="cuda"), cupy.arange(3) * 2)
    assert isinstance(found, torch.Tensor) and found.tolist() == [0, 2, 4]
