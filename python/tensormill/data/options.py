"""Hints about how to run a pipeline. None of them changes its elements, and the engine makes its own choices."""

from __future__ import annotations

from copy import deepcopy
from typing import Any

from tensormill.framework.exports import export


class _Hints:
    __slots__: tuple[str, ...] = ()

    def __getattr__(self, name: str) -> Any:
        if name not in self.__slots__:
            raise AttributeError(f"{type(self).__name__} has no option {name!r}")
        return None

    def _update(self, other: _Hints) -> None:
        for name in self.__slots__:
            ours, theirs = getattr(self, name), getattr(other, name)
            if isinstance(ours, _Hints) and theirs is not None:
                ours._update(theirs)
            elif theirs is not None:
                if ours is not None and ours != theirs:
                    raise ValueError(f"Cannot merge incompatible values ({ours} and {theirs}) of option: {name}")
                setattr(self, name, theirs)


class OptimizationOptions(_Hints):
    __slots__ = (
        "apply_default_optimizations",
        "autotune",
        "autotune_cpu_budget",
        "filter_fusion",
        "filter_with_random_uniform_fusion",
        "hoist_random_uniform",
        "map_and_batch_fusion",
        "map_and_filter_fusion",
        "map_fusion",
        "map_parallelization",
        "noop_elimination",
        "parallel_batch",
        "shuffle_and_repeat_fusion",
    )


class ThreadingOptions(_Hints):
    __slots__ = ("max_intra_op_parallelism", "private_threadpool_size")


@export("data.Options")
class Options(_Hints):
    __slots__ = (
        "experimental_deterministic",
        "experimental_optimization",
        "experimental_slack",
        "experimental_threading",
    )

    def __init__(self) -> None:
        self.experimental_optimization = OptimizationOptions()
        self.experimental_threading = ThreadingOptions()

    def merge(self, options: Options) -> Options:
        merged = deepcopy(self)
        merged._update(options)
        return merged
