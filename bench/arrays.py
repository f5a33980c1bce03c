#!/usr/bin/env python3
"""Times the Python package beside PyTorch and CuPy on GPU 0, or beside NumPy on the CPU, as TSV.

Each time is the median of whole calls, from the host, with the result's allocation and a wait for the GPU.
Every result is compared with the first peer's. The ratio is the faster peer's time over Truewarp's.
"""

import argparse
import statistics
import time
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeAlias

import numpy as np

import truewarp as tw

#: By the name of a library, Truewarp's first: how to make the call.
Calls: TypeAlias = dict[str, Callable[[], Any]]

DTYPES = ["int32", "int64", "float32", "float64"]
SHORT_CALLS = 2000


def uniform(dtype: str, length: int, seed: int) -> Any:
    random = np.random.default_rng(seed)
    if dtype.startswith("float"):
        return random.random(length).astype(dtype)
    return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, length, dtype)


def repeating(dtype: str, length: int) -> tuple[Any, Any]:
    """Items drawn from a tenth as many values, and as many members again, of which half are among those."""
    values, others = uniform(dtype, length // 10, 2), uniform(dtype, length // 20, 3)
    items = values[np.random.default_rng(4).integers(0, values.size, length)]
    return items, np.concatenate([values[::2], others])


def on_cpu(dtype: str, length: int) -> Iterator[tuple[str, Calls]]:
    a, (items, members) = uniform(dtype, length, 1), repeating(dtype, length)

    def both(name: str, *arguments: Any, **options: Any) -> tuple[str, Calls]:
        return name, {it.__name__: partial(getattr(it, name), *arguments, **options) for it in (tw, np)}

    for name in ["sum", "min", "max", "argmin", "argmax", "cumsum", "diff", "sort"]:
        yield both(name, a)
    yield both("argsort", a, kind="stable")
    yield both("unique", items, return_counts=True)
    yield both("histogram", a, 256)
    yield both("searchsorted", np.sort(a), members)
    yield both("isin", items, members)


def on_gpu(dtype: str, length: int) -> Iterator[tuple[str, Calls]]:
    import cupy
    import torch

    a, items, members = map(cupy.asarray, [uniform(dtype, length, 1), *repeating(dtype, length)])
    t, t_items, t_members = map(torch.from_dlpack, [a, items, members])

    def three(*calls: Callable[[], Any]) -> Calls:
        return dict(zip(["truewarp", "cupy", "torch"], calls, strict=True))

    yield "sort", three(lambda: tw.sort(t), lambda: cupy.sort(a), lambda: torch.sort(t).values)
    yield "argsort", three(lambda: tw.argsort(t), lambda: cupy.argsort(a), lambda: t.argsort(stable=True))
    yield "cumsum", three(lambda: tw.cumsum(t), lambda: cupy.cumsum(a), lambda: torch.cumsum(t, 0))
    yield "unique", three(lambda: tw.unique(t_items), lambda: cupy.unique(items), lambda: t_items.unique())
    yield "unique, of uniform items", three(lambda: tw.unique(t), lambda: cupy.unique(a), lambda: t.unique())
    yield (
        "unique, with counts",
        three(
            lambda: tw.unique(t_items, return_counts=True),
            lambda: cupy.unique(items, return_counts=True),
            lambda: t_items.unique(return_counts=True),
        ),
    )
    yield (
        "isin",
        three(
            lambda: tw.isin(t_items, t_members),
            lambda: cupy.isin(items, members),
            lambda: torch.isin(t_items, t_members),
        ),
    )


def agree(found: Any, expected: Any, module: Any, is_sum: bool) -> bool:
    if isinstance(found, tuple):
        return all(agree(*pair, module, is_sum) for pair in zip(found, expected, strict=True))
    found = module.asarray(found)
    if is_sum and found.dtype.kind == "f":
        return bool(module.allclose(found, expected, rtol=1e-3))
    return bool(found.dtype == expected.dtype and module.array_equal(found, expected))


def milliseconds(call: Callable[[], Any], wait: Callable[[], None], runs: int) -> float:
    times = []
    for _ in range(1 + runs):
        start = time.perf_counter()
        call()
        wait()
        times.append(1e3 * (time.perf_counter() - start))
    return statistics.median(times[1:])


def print_overheads(arrays: dict[str, Any], wait: Callable[[], None]) -> None:
    """The host's time for each of many calls on eight items."""
    print("\nfunction\tarray\tus")
    for name in ["sum", "cumsum", "sort", "argsort", "unique", "histogram"]:
        for library, array in arrays.items():
            many = partial(timeit.timeit, partial(getattr(tw, name), array), number=SHORT_CALLS)
            print(name, library, f"{milliseconds(many, wait, 3) * 1e3 / SHORT_CALLS:.1f}", sep="\t")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["cpu", "cuda"])
    parser.add_argument("--length", type=int, help="10^7 on the CPU and 10^8 on the GPU, unless given")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--only", default="", help="run only the functions whose name contains this")
    parser.add_argument("--dtypes", nargs="+", default=DTYPES)
    options = parser.parse_args()
    cases, length, short = on_cpu, 10**7, {"numpy": np.ones(8, "f4")}
    module: Any = np
    wait: Callable[[], None] = lambda: None
    if options.device == "cuda":
        import cupy
        import torch

        cases, length, module, wait = on_gpu, 10**8, cupy, torch.cuda.synchronize
        short = {"torch": torch.ones(8, device="cuda"), "cupy": cupy.ones(8, "f4")}

    print("function\tdtype\tratio\tms")
    for dtype in options.dtypes:
        for name, calls in cases(dtype, options.length or length):
            if options.only not in name:
                continue
            ours, peer, *_ = calls.values()
            if not agree(ours(), peer(), module, "sum" in name):
                raise SystemExit(f"{name} of {dtype} gave another result than its peer")
            times = {library: milliseconds(call, wait, options.runs) for library, call in calls.items()}
            own, *others = times.values()
            each = " ".join(f"{library}={ms:.2f}" for library, ms in times.items())
            print(name, dtype, f"{min(others) / own:.2f}", each, sep="\t", flush=True)
    print_overheads(short, wait)


if __name__ == "__main__":
    main()
