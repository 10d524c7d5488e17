"""Prints the coefficients in include/retape/core/math.hpp, lowest power first."""

import math
from collections.abc import Callable

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

ERFC_SCALE = 0.4


def fit(name: str, target: Callable[[float], float], low: float, high: float, degree: int) -> None:
    """Minimises relative error at Chebyshev nodes, which comes close to the minimax fit."""
    nodes = (low + high) / 2 + (high - low) / 2 * np.cos(np.pi * (np.arange(400) + 0.5) / 400)
    values = np.array([target(float(node)) for node in nodes])
    series = Chebyshev.fit(nodes, values, degree, w=1 / values).convert(kind=Polynomial)
    error = np.max(np.abs(series(nodes) / values - 1))
    print(f"{name} (relative error {error:.1e}):")
    print("  " + ", ".join(f"{coefficient:.9g}F" for coefficient in series.coef))


def scaled_erfc(t: float) -> float:
    z = (1 / t - 1) / ERFC_SCALE
    return math.erfc(z) * math.exp(z * z) / t


def main() -> None:
    half_log2 = math.log(2) / 2
    fit("expm1(r) / r", lambda r: math.expm1(r) / r, -half_log2, half_log2, 5)
    fit("2 atanh(s) / s, in s^2", lambda u: 2 * math.atanh(u**0.5) / u**0.5, 0, 0.0295, 3)
    fit("erf(x) / x, in x^2", lambda u: math.erf(u**0.5) / u**0.5, 0, 0.25, 4)
    fit("erfc(z) exp(z^2) / t, in t = 1 / (1 + 0.4 z)", scaled_erfc, 0.2, 1, 8)


if __name__ == "__main__":
    main()
