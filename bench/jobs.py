#!/usr/bin/env python3
"""Times PyTorch on GPU 0 at the cases of `bench/src/jobs.rs` and `sampling.rs`.

It prints the first columns of `cargo xtask bench`. As there, each time is the median between CUDA events, with a cold L2.
"""

import argparse
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeAlias

import torch

#: The case's name, its type, the peer's name, and what makes the inputs and gives the call to time.
Case: TypeAlias = tuple[str, str, str, Callable[[], Callable[[], Any]]]

DTYPES = {"i32": torch.int32, "i64": torch.int64, "f32": torch.float32, "f64": torch.float64}
EVICTION_BYTES = 512 << 20
SCATTERS = [
    ("256", 1 << 8, ["uniform", "hot"]),
    ("16K", 1 << 14, ["uniform"]),
    ("1M", 1 << 20, ["uniform", "hot", "sorted"]),
    ("64M", 1 << 26, ["uniform"]),
]


def indices(length: int, bins: int, spread: str) -> torch.Tensor:
    if spread == "sorted":
        return (torch.arange(length) * bins // length).int()
    draws = torch.randint(bins, (length,), dtype=torch.int32)
    if spread == "hot":
        return torch.where(torch.rand(length) < 0.5, draws[draws % 4], draws)
    return draws


def scatter_sum(length: int, item: str, bins: int, spread: str, is_deterministic: bool) -> Callable[[], Any]:
    items, index = torch.randint(-1000, 1001, (length,)).to(DTYPES[item]), indices(length, bins, spread)
    sums = torch.zeros(bins, dtype=items.dtype)
    torch.use_deterministic_algorithms(is_deterministic)
    return lambda: sums.index_add_(0, index, items)


def scatters(length: int) -> Iterator[Case]:
    for item in ["i32", "i64", "f32"]:
        for size, bins, spreads in SCATTERS:
            for spread in spreads:
                name = f"scatter_sum/{size}/{spread}"
                make = partial(scatter_sum, length, item, bins, spread)
                yield name, item, "torch", partial(make, False)
                if item == "f32":
                    yield name, item, "torch, deterministic", partial(make, True)


def gather(length: int, choices: int, spread: str) -> Callable[[], Any]:
    items, index, output = torch.rand(choices), indices(length, choices, spread), torch.empty(length)
    return lambda: torch.index_select(items, 0, index, out=output)


def gathers(length: int) -> Iterator[Case]:
    yield "gather/uniform", "f32", "torch", partial(gather, length, length, "uniform")
    yield "gather/sorted", "f32", "torch", partial(gather, length, length, "sorted")
    yield "gather/from4K", "f32", "torch", partial(gather, length, 1 << 12, "uniform")


def draw(length: int, item: str, function: Callable[..., Any]) -> Callable[[], Any]:
    return partial(function, size=(length,), out=torch.empty(length, dtype=DTYPES[item]))


def softmax(length: int, row: int) -> Callable[[], Any]:
    return partial(torch.softmax, torch.randn(length // row, row), 1)


def sampling(length: int) -> Iterator[Case]:
    for item in ["f32", "f64"]:
        yield "random/uniform", item, "torch", partial(draw, length, item, torch.rand)
        yield "random/normal", item, "torch", partial(draw, length, item, torch.randn)
    yield "random/range", "i32", "torch", partial(draw, length, "i32", partial(torch.randint, 0, 1000))
    yield "random/permutation", "i64", "torch", lambda: partial(torch.randperm, length)
    for row in [256, 1024, 4096, 32768]:
        yield f"softmax/{row}", "f32", "torch", partial(softmax, length, min(row, length))


GROUPS = [scatters, gathers, sampling]


def microseconds(call: Callable[[], Any], junk: torch.Tensor) -> float:
    def cold() -> float:
        start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        # This also keeps the GPU busy while the host queues the timed work.
        junk.sum()
        start.record()
        call()
        stop.record()
        stop.synchronize()
        return 1e3 * float(start.elapsed_time(stop))

    cold()
    first = cold()
    runs = min(int(40e3 / first), 40)
    return statistics.median([first, *(cold() for _ in range(runs))])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sizes", nargs="*", type=int, default=[16, 20, 24], help="base-2 logarithms of lengths"
    )
    parser.add_argument("--only", default="", help="run only the cases whose name contains this")
    options = parser.parse_args()
    torch.set_default_device("cuda")
    junk = torch.zeros(EVICTION_BYTES // 8, dtype=torch.int64)
    print("op\ttype\tn\tus\tsource")
    for length in (1 << size for size in options.sizes):
        for name, item, source, make in (case for group in GROUPS for case in group(length)):
            if options.only in f"{name}:{item}":
                print(f"{name}\t{item}\t{length}\t{microseconds(make(), junk):.2f}\t{source}", flush=True)
                torch.use_deterministic_algorithms(False)


if __name__ == "__main__":
    main()
