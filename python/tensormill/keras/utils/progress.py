"""The progress bar."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterable
from typing import Any

import numpy as np

Values = Iterable[tuple[str, Any]] | None


def _clock(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"
    return f"{minutes}:{rest:02}" if minutes else f"{rest}s"


def _pace(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("us", 1e6)
    return f"{seconds * scale:.0f}{unit}"


class Progbar:
    """Shows the mean of each value so far, or the latest of those in `stateful_metrics`.

    With `verbose` 1 it redraws its line at most once in `interval` seconds. With 2 it prints only the last.
    """

    def __init__(
        self,
        target: int | None,
        width: int = 30,
        verbose: int = 1,
        interval: float = 0.05,
        stateful_metrics: Iterable[str] | None = None,
        unit_name: str = "step",
    ) -> None:
        self.target, self.width, self.verbose, self.interval = target, width, verbose, interval
        self.stateful_metrics, self.unit_name = set(stateful_metrics or ()), unit_name
        self._values: dict[str, tuple[Any, int]] = {}  # A sum, and its count.
        self._seen_so_far = self._drawn = 0
        self._start, self._due = time.monotonic(), 0.0

    def add(self, n: int, values: Values = None) -> None:
        self.update(self._seen_so_far + n, values)

    def update(self, current: int, values: Values = None) -> None:
        steps, self._seen_so_far = max(current - self._seen_so_far, 1), current
        for name, value in values or ():
            total, count = self._values.get(name, (0, 0))
            self._values[name] = (value, 1) if name in self.stateful_metrics else (total + value * steps, count + steps)
        now, is_done = time.monotonic(), self.target is not None and current >= self.target
        if self.verbose == 1 and (is_done or now >= self._due):
            self._due = now + self.interval
            line = f"{self._bar()} - {self._timing(now - self._start, is_done)}{self._means()}"
            sys.stdout.write("\r" + line.ljust(self._drawn) + "\n" * is_done)
            sys.stdout.flush()
            self._drawn = len(line)
        elif self.verbose == 2 and is_done:
            print(f"{current}/{self.target} - {now - self._start:.0f}s{self._means()}", flush=True)

    def _bar(self) -> str:
        if self.target is None:
            return f"{self._seen_so_far:7}/Unknown"
        is_done = self._seen_so_far >= self.target
        length = self.width if is_done else int(self.width * self._seen_so_far / self.target)
        filled = "=" * length if is_done or not length else "=" * (length - 1) + ">"
        return f"{self._seen_so_far:{len(str(self.target))}}/{self.target} [{filled.ljust(self.width, '.')}]"

    def _timing(self, elapsed: float, is_done: bool) -> str:
        each = elapsed / self._seen_so_far if self._seen_so_far else 0
        if self.target is None or is_done:
            return f"{elapsed:.0f}s {_pace(each)}/{self.unit_name}"
        return f"ETA: {_clock(each * (self.target - self._seen_so_far))}"

    def _means(self) -> str:
        means = {name: np.mean(total) / count for name, (total, count) in self._values.items()}
        return "".join(f" - {name}: {mean:{'.4f' if abs(mean) > 1e-3 else '.4e'}}" for name, mean in means.items())
