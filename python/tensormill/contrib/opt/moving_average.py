"""An optimizer that also keeps moving averages of what it trains."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from tensormill.framework.graph import Operation, control_dependencies
from tensormill.ops.sources import group
from tensormill.ops.variables import Variable, global_variables
from tensormill.training.moving_averages import ExponentialMovingAverage
from tensormill.training.optimizer import Optimizer
from tensormill.training.saveables import op_list_to_dict, parts_of
from tensormill.training.saver import Saver


class MovingAverageOptimizer(Optimizer):
    def __init__(
        self, opt: Optimizer, average_decay: Any = 0.9999, num_updates: Any = None, sequential_update: bool = True
    ) -> None:
        super().__init__(False, opt.get_name())
        self._optimizer = opt
        self._ema = ExponentialMovingAverage(average_decay, num_updates)
        self._sequential_update = sequential_update

    def compute_gradients(self, *args: Any, **kwargs: Any) -> list[tuple[Any, Variable]]:
        return self._optimizer.compute_gradients(*args, **kwargs)

    def apply_gradients(
        self, grads_and_vars: Iterable[tuple[Any, Variable]], global_step: Any = None, name: str | None = None
    ) -> Operation:
        pairs = list(grads_and_vars)
        train_op = self._optimizer.apply_gradients(pairs, global_step, name)
        with control_dependencies([train_op] if self._sequential_update else []):
            averaging = self._ema.apply([var for grad, var in pairs if grad is not None])
        return group(train_op, averaging, name="train_with_avg")

    def swapping_saver(self, var_list: Any = None, name: str = "swapping_saver", **kwargs: Any) -> Saver:
        """Saves each average under its variable's name and the reverse, so that a plain Saver restores the averages."""
        if not self._ema._averages:
            raise RuntimeError("Must call apply_gradients or minimize before creating the swapping_saver")
        partners = self._ema._averages | {average: var for var, average in self._ema._averages.items()}
        var_list = global_variables() if var_list is None else var_list
        named = var_list if isinstance(var_list, Mapping) else op_list_to_dict(var_list)
        saved = {part for item in named.values() for part in parts_of(item)}
        if lonely := [var.name for var in saved if partners.get(var, var) not in saved]:
            raise ValueError(f"A variable and its average must both be in var_list, or neither: {sorted(lonely)}")

        def swapped(item: Any) -> Any:
            return [partners.get(part, part) for part in item] if isinstance(item, list) else partners.get(item, item)

        return Saver({key: swapped(item) for key, item in named.items()}, name=name, **kwargs)
