"""Prints the polynomials of `crates/truewarp-kernel/src/math`. Needs mpmath.

    python xtask/coefficients.py single > crates/truewarp-kernel/src/math/single/polynomials.rs

Each is a weighted least-squares fit at Chebyshev nodes, which is close to minimax. The coefficients are rounded
one at a time, the lowest first, and the rest are fitted again so that they absorb the rounding.
"""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import mpmath as mp

Function = Callable[[Any], Any]
mp.mp.dps = 90


class Fit(NamedTuple):
    """`weight` turns an error of the polynomial into the relative error of the function that uses it."""

    name: str
    formula: str
    target: Function
    weight: Function
    low: float
    high: float
    terms: tuple[int, int]


def fits(double: bool) -> list[Fit]:
    """What to fit. The ranges have a margin for reductions that round."""
    root, last = mp.sqrt, 5.0 if double else 3.0
    return [
        Fit("exp_tail", "(e^x - 1 - x) / x^2", lambda x: (mp.expm1(x) - x) / x**2,
            lambda x: x**2 / mp.exp(x), -0.347, 0.347, (5, 10)),
        Fit("exp_m1_tail", "(e^x - 1 - x) / x^2, more closely", lambda x: (mp.expm1(x) - x) / x**2,
            lambda x: x**2 / mp.expm1(x), -0.347, 0.347, (6, 11)),
        Fit("ln_tail", "(ln(1 + x) - x) / x^2", lambda x: (mp.log1p(x) - x) / x**2,
            lambda x: x**2 / mp.log1p(x), -0.293, 0.4143, (9, 21)),
        Fit("atanh_tail", "(2 atanh(s) - 2 s - 2 s^3 / 3) / s^5, where x = s^2",
            lambda x: (2 * mp.atanh(root(x)) / root(x) - 2 - 2 * x / 3) / x**2,
            lambda x: x**2 / 2, 0, 0.02945, (3, 8)),
        Fit("sin_tail", "(sin(r) - r) / r^3, where x = r^2", lambda x: (mp.sinc(root(x)) - 1) / x,
            lambda x: x, 0, 0.625, (3, 6)),
        Fit("cos_tail", "(cos(r) - 1 + r^2 / 2) / r^4, where x = r^2",
            lambda x: (mp.cos(root(x)) - 1 + x / 2) / x**2, lambda x: x**2, 0, 0.625, (3, 6)),
        Fit("atan_tail", "(atan(q) - q) / q^3, where x = q^2",
            lambda x: (mp.atan(root(x)) / root(x) - 1) / x, lambda x: x, 0, 1, (9, 20)),
        Fit("erf_tail", "erf(a) / a - 1, where x = a^2", lambda x: mp.erf(root(x)) / root(x) - 1,
            lambda x: 1, 0, 1, (7, 13)),
        Fit("ln_erfc", "ln(erfc(1 + x))", lambda x: mp.log(mp.erfc(1 + x)),
            lambda x: mp.erfc(1 + x), 0, last, (8, 20)),
    ]  # fmt: skip


def solve(fit: Fit, terms: int, digits: int) -> tuple[list[float], float]:
    """The coefficients, the lowest first, and the largest weighted error at the nodes."""
    count = 4 * terms
    middle, radius = mp.mpf(fit.low + fit.high) / 2, mp.mpf(fit.high - fit.low) / 2
    nodes = [middle + radius * mp.cospi(mp.mpf(2 * i + 1) / (2 * count)) for i in range(count)]
    columns = [[fit.weight(x) * x**power for x in nodes] for power in range(terms)]
    rest = [fit.weight(x) * fit.target(x) for x in nodes]
    gram = mp.matrix([[mp.fdot(a, b) for a in columns] for b in columns])
    found = []
    for power in range(terms):
        best = mp.lu_solve(gram[power:, power:], [mp.fdot(column, rest) for column in columns[power:]])[0]
        with mp.workprec(digits):
            found.append(float(+best))
        rest = [value - found[-1] * term for value, term in zip(rest, columns[power], strict=True)]
    return found, float(max(map(abs, rest)))


def main() -> None:
    """Prints the Rust file for the precision that the command line names."""
    double = {"single": False, "double": True}[sys.argv[1]]
    print("//! Printed by `xtask/coefficients.py`. The highest power comes first.\n\npolynomials! {")
    for fit in fits(double):
        found, error = solve(fit, fit.terms[double], 53 if double else 24)
        print(f"    /// {fit.formula}, on [{fit.low}, {fit.high}]. Error 2^{float(mp.log(error, 2)):.1f}.")
        texts = [f"{value:.{16 if double else 8}e}," for value in reversed(found)]
        print(f"    {fit.name}: [")
        for start in range(0, len(texts), 3 if double else 5):
            print("       ", *texts[start : start + (3 if double else 5)])
        print("    ]")
    print("}")


if __name__ == "__main__":
    main()
