"""Interleaved rounds, in which a machine's changes of speed reach all sides alike."""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import TypeVar

Key = TypeVar("Key")
Result = TypeVar("Result")

# Long enough for the last side's OpenMP threads to stop spinning.
SETTLE_SECONDS = 0.3


def interleave(
    sides: Mapping[Key, Callable[[], Result]], rounds: int, settle_seconds: float = SETTLE_SECONDS
) -> dict[Key, list[Result]]:
    if rounds < 2:
        raise SystemExit("quartiles need at least 2 rounds")
    for measure in sides.values():
        measure()  # warm-up
    results: dict[Key, list[Result]] = {key: [] for key in sides}
    for _ in range(rounds):
        for key, measure in sides.items():
            time.sleep(settle_seconds)
            results[key].append(measure())
    return results


def spread(values: list[float], style: str, unit: str = "") -> str:
    low, median, high = statistics.quantiles(values, n=4, method="inclusive")
    return f"{median:{style}}{unit} (quartiles {low:{style}} to {high:{style}})"


def quotients(numerators: list[float], denominators: list[float]) -> list[float]:
    return [a / b for a, b in zip(numerators, denominators, strict=True)]


def ratio(numerators: list[float], denominators: list[float], style: str = ".2f") -> str:
    return spread(quotients(numerators, denominators), style, "x")
