"""Prints exact values of the math functions, for the tests of `f64`. Needs mpmath.

    python xtask/exact_values.py 30 > crates/truewarp/tests/language/math.tsv

The number is that of the cases for each function. A larger one makes the same test a sweep.
"""

import math
import random
import sys
from collections.abc import Callable
from typing import Any

import mpmath as mp

mp.mp.prec = 200
Draw = Callable[[], float]


def between(low: float, high: float) -> Draw:
    """Evenly spread."""
    return lambda: random.uniform(low, high)


def sized(low: int, high: int, around: float = 0, signs: tuple[int, ...] = (-1, 1)) -> Draw:
    """At a distance from `around` whose exponent is evenly spread."""
    return lambda: around + random.choice(signs) * math.ldexp(random.uniform(1, 2), random.randint(low, high))


def quarter_turns() -> float:
    """The float nearest to a multiple of π/2, or the one that is nearer to one than any other."""
    turns = random.getrandbits(random.randint(1, 60))
    return float(turns * mp.pi / 2) if turns > 1 else math.ldexp(6381956970095103, 797)


ANY, POSITIVE, SMALL = sized(-1074, 1023), sized(-1074, 1023, signs=(1,)), sized(-60, -1)
LOGARITHMS = [POSITIVE, between(0.5, 3), sized(-52, -2, 1)]
ANGLES = [sized(0, 1023), between(-10, 10), quarter_turns, sized(-30, 45)]
UNIT = [between(-1, 1), SMALL, sized(-53, -2, 1, (-1,)), sized(-53, -2, -1, (1,))]
GROWING = [between(-709, 709), between(-2, 2), between(-45, 45), SMALL]
UNARY: dict[str, tuple[Callable[[Any], Any], list[Draw]]] = {
    "exp": (mp.exp, [*GROWING, between(-745, -705)]),
    "exp2": (lambda x: 2**x, [between(-1074, 1024), *GROWING]),
    "exp_m1": (mp.expm1, GROWING),
    "ln": (mp.log, LOGARITHMS),
    "ln_1p": (mp.log1p, [POSITIVE, *UNIT]),
    "log2": (lambda x: mp.log(x, 2), LOGARITHMS),
    "log10": (mp.log10, LOGARITHMS),
    "cbrt": (mp.cbrt, LOGARITHMS),
    "sin": (mp.sin, ANGLES),
    "cos": (mp.cos, ANGLES),
    "tan": (mp.tan, ANGLES),
    "asin": (mp.asin, UNIT),
    "acos": (mp.acos, UNIT),
    "atan": (mp.atan, [ANY, between(-2, 2), sized(-30, 30)]),
    "sinh": (mp.sinh, [*GROWING, between(709, 710.4)]),
    "cosh": (mp.cosh, [*GROWING, between(709, 710.4)]),
    "tanh": (mp.tanh, GROWING[1:]),
    "asinh": (mp.asinh, [ANY, between(-2, 2), sized(-35, 35)]),
    "acosh": (mp.acosh, [sized(0, 1023, signs=(1,)), sized(-52, 35, 1, (1,))]),
    "atanh": (mp.atanh, UNIT),
    "erf": (mp.erf, [between(-7, 7), between(0.5, 1.5), SMALL]),
}


def case(name: str) -> tuple[float, float, Any]:
    """Two operands, and the function's value."""
    if name in UNARY:
        function, draws = UNARY[name]
        x = random.choice(draws)()
        return x, 0, function(mp.mpf(x))
    x = random.choice(LOGARITHMS)()
    if name == "log":
        y = random.choice(LOGARITHMS)()
        return x, y, mp.log(x, y)
    if name in ("powf", "powi"):
        y = random.choice(GROWING[:3])() / math.log(x)
        y = y if name == "powf" else max(-(2**31), min(int(y), 2**31 - 1))
        return x, y, mp.mpf(x) ** y
    x, y = x / 8 + math.ulp(0), x / 8 * random.choice([between(-2, 2), SMALL])()
    return (x, y, mp.hypot(x, y)) if name == "hypot" else (x, y, mp.atan2(x, y))


if __name__ == "__main__":
    random.seed(1)
    print("# Printed by xtask/exact_values.py: function, x, y, the nearest f64, and the rest in ulp.")
    for name in [*UNARY, "log", "powf", "powi", "hypot", "atan2"]:
        for _ in range(int(sys.argv[1])):
            x, y, value = case(name)
            nearest = float(value)
            print(name, x, y, nearest, f"{float((value - nearest) / math.ulp(nearest)):.3f}", sep="\t")
