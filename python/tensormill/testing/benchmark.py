"""Timing steps from a test file: `tf.test.main` runs the `benchmark*` methods that match `--benchmarks=REGEX`."""

from __future__ import annotations

import re
import statistics
import time
from collections.abc import Mapping
from typing import Any, ClassVar


class Benchmark:
    _subclasses: ClassVar[list[type[Benchmark]]] = []

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        Benchmark._subclasses.append(cls)

    def report_benchmark(
        self,
        iters: int | None = None,
        cpu_time: float | None = None,
        wall_time: float | None = None,
        throughput: float | None = None,
        extras: Mapping[str, Any] | None = None,
        name: str | None = None,
    ) -> None:
        """Prints the figures that are given."""
        figures = {"iters": iters, "cpu_time": cpu_time, "wall_time": wall_time, "throughput": throughput}
        given = [f"{key}={value}" for key, value in {**figures, **(extras or {})}.items() if value is not None]
        print(f"Benchmark {name or type(self).__name__}:", *given)

    def run_op_benchmark(
        self,
        sess: Any,
        op_or_tensor: Any,
        feed_dict: Any = None,
        burn_iters: int = 2,
        min_iters: int = 10,
        store_trace: bool = False,
        store_memory_usage: bool = True,
        name: str | None = None,
        extras: Mapping[str, Any] | None = None,
        mbs: float = 0,
    ) -> dict[str, Any]:
        """Reports and gives the median time of a step. It stores neither a trace nor memory figures."""
        times = []
        for _ in range(burn_iters + min_iters):
            start = time.perf_counter()
            sess.run(op_or_tensor, feed_dict)
            times.append(time.perf_counter() - start)
        median = statistics.median(times[burn_iters:])
        report: dict[str, Any] = {"iters": min_iters, "wall_time": median, "throughput": mbs / median}
        report.update(extras=dict(extras or {}), name=name)
        self.report_benchmark(**report)
        return report


def run_benchmarks(pattern: str) -> None:
    for cls in Benchmark._subclasses:
        for method in dir(cls):
            name = f"{cls.__module__}.{cls.__name__}.{method}"
            if method.startswith("benchmark") and (pattern == "all" or re.search(pattern, name)):
                getattr(cls(), method)()
