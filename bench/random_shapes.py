#!/usr/bin/env python3
"""Prints random cases for shapes.py, as TSV: one to three dimensions, any axis, and odd lengths."""

import argparse
import math
import random
from itertools import pairwise

#: Top-k is drawn twice as often as the others.
ALONG_AN_AXIS = ["sum", "max", "argmax", "cumsum", "sort", "argsort", "topk", "topk"]
OF_ONE_DIMENSION = ["unique", "searchsorted", "isin"]
#: The numbers that PyTorch fully supports. float32, the most used, is drawn three times as often.
DTYPES = ["float32"] * 3 + ["float16", "bfloat16", "float64", "int8", "uint8", "int16", "int32", "int64"]
LARGEST_K = 2048


def log_uniform(source: random.Random, least: float, most: float) -> float:
    return math.exp(source.uniform(math.log(least), math.log(most)))


def draw_length(source: random.Random, about: float) -> int:
    """A third of the lengths are at or beside a power of two, where a library tends to change its path."""
    if source.random() < 1 / 3:
        about = 2 ** round(math.log2(about)) + source.choice([-1, 0, 1])
    return max(2, round(about))


def draw_case(source: random.Random, least: float, most: float) -> str:
    dimensions = source.choice([1, 2, 2, 2, 3])
    function = source.choice(ALONG_AN_AXIS + (OF_ONE_DIMENSION if dimensions == 1 else []))
    items = log_uniform(source, least, most)
    cuts = sorted([0, 1, *(source.uniform(0.06, 0.94) for _ in range(dimensions - 1))])
    shape = [draw_length(source, items ** (end - start)) for start, end in pairwise(cuts)]
    axis = source.choice([dimensions - 1, source.randrange(dimensions)])
    k = round(log_uniform(source, 1, min(shape[axis], LARGEST_K))) if function == "topk" else ""
    return f"{function}\t{source.choice(DTYPES)}\t{'x'.join(map(str, shape))}\t{axis}\t{k}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seed", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--least", type=float, default=3e4, help="about the fewest items in a case")
    parser.add_argument("--most", type=float, default=5e7, help="about the most items in a case")
    arguments = parser.parse_args()
    if not 1 <= arguments.least <= arguments.most:
        parser.error("--least must lie between 1 and --most")
    source = random.Random(arguments.seed)
    print("function\tdtype\tshape\taxis\tk")
    for _ in range(arguments.count):
        print(draw_case(source, arguments.least, arguments.most))


if __name__ == "__main__":
    main()
