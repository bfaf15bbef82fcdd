"""`tf.tpu`, for programs that can also run without one. There is then a single shard."""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NoReturn

from tensormill.framework import dtypes
from tensormill.framework.exports import export, namespace
from tensormill.framework.tensor import Tensor, constant
from tensormill.ops import math
from tensormill.ops.sources import identity
from tensormill.ops.variable_scope import variable_scope
from tensormill.ops.weighted_losses import Reduction
from tensormill.training.optimizer import Optimizer
from tensormill.training.optimizer_wrapper import OptimizerWrapper

namespace("tpu")


def no_tpu(request: str) -> NotImplementedError:
    return NotImplementedError(
        f"{request} asks for a TPU, which Tensormill cannot drive. Name none, and pass use_tpu=False: "
        "the program then runs on the CPU or a GPU."
    )


class CrossShardOptimizer(OptimizerWrapper):
    def __init__(
        self,
        opt: Optimizer,
        reduction: str = Reduction.MEAN,
        name: str = "CrossShardOptimizer",
        group_assignment: Any = None,
    ) -> None:
        if reduction not in (Reduction.SUM, Reduction.MEAN):
            raise ValueError(f"Unsupported reduction: {reduction}.")
        super().__init__(opt, False, name)

    def apply_gradients(self, grads_and_vars: Any, global_step: Any = None, name: str | None = None) -> Any:
        return self._opt.apply_gradients(grads_and_vars, global_step, name)


def cross_replica_sum(x: Any, group_assignment: Any = None, name: str | None = None) -> Tensor:
    return identity(x, name)


def replica_id() -> Tensor:
    return constant(0)


def get_tpu_context() -> Any:
    """As outside any TPU computation."""
    return SimpleNamespace(number_of_shards=None)


def bfloat16_scope() -> Any:
    """A variable that is asked for as bfloat16 is kept as float32, and rounded where it is read."""

    def get(getter: Callable[..., Any], *args: Any, dtype: Any = None, **kwargs: Any) -> Any:
        if dtype != dtypes.bfloat16:
            return getter(*args, dtype=dtype, **kwargs)
        return math.cast(getter(*args, dtype=dtypes.float32, **kwargs), dtypes.bfloat16)

    return variable_scope("", custom_getter=get)


class TPUClusterResolver:
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise no_tpu("TPUClusterResolver")


@export("tpu.experimental.initialize_tpu_system")
def initialize_tpu_system(cluster_resolver: Any = None) -> NoReturn:
    raise no_tpu("initialize_tpu_system")
