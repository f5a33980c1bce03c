"""Bad arguments, threads and forks."""

import multiprocessing
import os
import pickle
import re
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import truewarp as tw

ONE_ARRAY = [tw.sum, tw.min, tw.argmax, tw.cumsum, tw.diff, tw.sort, tw.argsort, tw.unique, tw.histogram]


@pytest.mark.parametrize("dtype", ["c8", "O", "U3", "S2", "g", "i4,f4", "T"])
def test_an_unsupported_dtype_is_named(dtype):
    a = np.zeros(3, dtype)
    for function in [*ONE_ARRAY, tw.HashSet, tw.compress, lambda a: tw.isin([1], a), tw.HyperLogLog().add]:
        with pytest.raises(TypeError, match=re.escape(str(a.dtype))):
            function(a)


@pytest.mark.parametrize(
    ("error", "words", "call"),
    [
        (ValueError, "not 'gpu'", lambda: tw.sum([1], device="gpu")),
        (ValueError, "not 0", lambda: tw.sum([1], device=0)),
        (TypeError, "HashSet cannot be pickled", lambda: pickle.dumps(tw.HashSet([1]))),
        (tw.DeviceError, "no usable", lambda: tw.sum([1], device="cuda:999")),
        (np.exceptions.AxisError, "axis 1", lambda: tw.sort([1], 1)),
        (TypeError, "masked", lambda: tw.sum(np.ma.masked_less([1, 2], 2))),
        (ValueError, "from 0 to 1", lambda: tw.topk([1], 2)),
        (ValueError, "one axis", lambda: tw.searchsorted([[1]], 1)),
        (ValueError, "monotonically", lambda: tw.histogram([1], [2, 1])),
        (ValueError, "NaN", lambda: tw.histogram([1], [0, np.nan])),
        (ValueError, "not finite", lambda: tw.histogram([np.nan])),
        (TypeError, "'auto'", lambda: tw.histogram([1], "auto")),
        (ValueError, 'not "mean"', lambda: tw.segmented_reduce([1], [0, 1], "mean")),
        (ValueError, 'not "mean"', lambda: tw.HashMap([1], [1], "mean")),
        (ValueError, "2 keys and 1 values", lambda: tw.reduce_by_key([1, 2], [1])),
        (ValueError, "precision", lambda: tw.HyperLogLog(99)),
        (ValueError, "blocks", lambda: tw.BloomFilter(2**60)),
        (ValueError, "not a Truewarp container", lambda: tw.decompress(b"")),
        (MemoryError, "allocate", lambda: tw.sum(np.zeros((2**50, 0)), 1)),
        (MemoryError, "allocate", lambda: tw.sort(np.broadcast_to(1, 2**50))),
    ],
)
def test_a_bad_call_raises(error, words, call):
    with pytest.raises(error, match=words):
        call()


def test_other_threads_run_during_a_call():
    a, is_calling, seen = np.random.default_rng(1).random(1 << 20), [False], []
    may_look = threading.Event()
    watcher = threading.Thread(target=lambda: may_look.wait() and seen.append(is_calling[0]))
    interval = sys.getswitchinterval()
    # The interpreter itself will not switch, so the watcher runs only when the call lets it.
    sys.setswitchinterval(1000)
    try:
        watcher.start()
        is_calling[0] = True
        may_look.set()
        tw.argsort(a)
        is_calling[0] = False
    finally:
        sys.setswitchinterval(interval)
    watcher.join()
    assert seen == [True]


def test_threads_share_a_table(device):
    table = tw.HashSet(np.empty(0, int), device=device)
    with ThreadPoolExecutor(4) as pool:
        assert (
            sum(pool.map(table.add, [np.arange(start, start + 200) for start in range(0, 800, 100)])) == 900
        )


def _sum_of_many(_):
    return int(tw.sum(np.ones(1 << 20, "i1")))


@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_has_threads_of_its_own():
    expected = _sum_of_many(0)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.map_async(_sum_of_many, [0]).get(timeout=60) == [expected]


@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("device", ["cpu", "virtual"])
def test_a_child_can_use_what_other_threads_were_using_at_the_fork(device):
    keys, is_done = np.arange(70_000 if device == "cpu" else 999), threading.Event()
    table, sketch = tw.HashSet(keys[:1], device=device), tw.HyperLogLog(device=device)

    def repeat(work):
        while not is_done.is_set():
            work(keys)

    with ThreadPoolExecutor(3) as pool:
        busy = [pool.submit(repeat, work) for work in (table.add, table.discard, sketch.add)]
        try:
            for _ in range(5):
                if (child := os.fork()) == 0:
                    try:
                        signal.alarm(60)
                        sketch.add(keys)
                        os._exit(int(table.contains(keys).sum() != len(table)))
                    finally:
                        os._exit(2)
                assert os.waitpid(child, 0)[1] == 0
        finally:
            is_done.set()
    assert [work.result() for work in busy] == [None] * 3


def test_arguments_are_let_go(device):
    a = np.arange(9.0)
    before = sys.getrefcount(a)
    kept = [function(a, device=device) for function in [*ONE_ARRAY, tw.HashSet]]
    assert kept and sys.getrefcount(a) == before
