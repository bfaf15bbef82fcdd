"""What `compile` was given, and the loss and metrics that this comes to in the graph."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tensormill.framework import nest
from tensormill.framework.graph import control_dependencies, name_scope
from tensormill.framework.tensor import Tensor, convert_to_tensor, is_tensor
from tensormill.keras import calls, feeding, losses, metrics, serialization, state
from tensormill.keras.layer import AddedMetric
from tensormill.ops import array
from tensormill.ops.math import cast
from tensormill.ops.reductions import reduce_mean
from tensormill.ops.sources import placeholder

# For each output that has a loss: the ranks of its targets and of its weights, or None for no weights.
Form = tuple[tuple[int | None, int | None], ...]

_SHAPE_KEEPING = ("mean_squared_error", "binary_crossentropy", "categorical_crossentropy")


@dataclass
class Settings:
    loss: Any
    metrics: Any
    loss_weights: Any
    sample_weight_mode: Any
    weighted_metrics: Any
    target_tensors: Any
    frozen: set[Any]  # The layers that were not trainable then.
    kept: dict[Any, Any] = field(default_factory=dict)  # The Metric objects, which outlast a new trace of the model.


@dataclass
class Head:
    """An output that has a loss."""

    name: str
    output: Tensor
    loss: Any
    loss_weight: Any
    is_temporal: bool
    target: Any  # The user's tensor, if any.
    metrics: list[tuple[str, Any, bool]] = field(default_factory=list)  # Name, Metric, and whether it is weighted.

    @property
    def loss_name(self) -> str:
        """That of the function, also for a Loss object."""
        return getattr(getattr(self.loss, "fn", self.loss), "__name__", "")

    def check_targets(self, targets: Any) -> None:
        if self.loss_name == "categorical_crossentropy" and targets.shape[-1] == 1:
            raise ValueError(
                f"The targets of {self.name} have shape {targets.shape}, but `categorical_crossentropy` needs one-hot "
                "rows. Use `keras.utils.to_categorical`, or the loss `sparse_categorical_crossentropy`."
            )
        if self.loss_name in _SHAPE_KEEPING and (expected := calls.shapes_of(self.output)):
            rank = min(len(expected), len(targets.shape))
            if not feeding.fits(targets.shape[:rank], expected[:rank]):
                feeding.check_shape(targets, expected, self.name, "target")

    def check_weights(self, weights: Any) -> None:
        if weights.ndim != 1 + self.is_temporal:
            raise ValueError(
                f"The sample weights of {self.name} have shape {weights.shape}. They should have one dimension, "
                'or two if the model is compiled with `sample_weight_mode="temporal"`.'
            )


def _as_loss(identifier: Any) -> Any:
    loss = losses.get(identifier)
    is_function = loss is not None and not isinstance(loss, losses.Loss)
    return (
        losses.LossFunctionWrapper(loss, name=getattr(loss, "__name__", type(loss).__name__)) if is_function else loss
    )


def _by_output(value: Any, names: Sequence[str], argument: str, default: Any = None) -> list[Any]:
    """One value stands for all outputs."""
    if nest.is_nested(value) and len(value) > 0:
        return feeding.for_each_output(value, names, argument, default)
    return [default if value is None or nest.is_nested(value) else value] * len(names)


def _metrics_by_output(given: Any, names: Sequence[str]) -> list[list[Any]]:
    if given is not None and not nest.is_nested(given):
        raise TypeError(f"`metrics` should be a list or a dictionary. Found: {given!r}")
    if isinstance(given, Mapping) or any(isinstance(each, (list, tuple)) for each in given or ()):
        per_output = feeding.for_each_output(given, names, "metrics", [])
        return [list(each) if isinstance(each, (list, tuple)) else [each] for each in per_output]
    return [list(given or ())] * len(names)


def _as_metric(identifier: Any, head: Head) -> Any:
    """ "accuracy" and "crossentropy" take their meaning from the output and its loss."""
    if isinstance(identifier, str) and identifier in ("accuracy", "acc", "crossentropy", "ce"):
        is_binary = head.output.shape[-1:].is_fully_defined() and head.output.shape[-1] == 1
        kind = "sparse_categorical" if head.loss_name == "sparse_categorical_crossentropy" else "categorical"
        kind = "binary" if is_binary or head.loss_name == "binary_crossentropy" else kind
        short, long = ("acc", "accuracy") if identifier.startswith("acc") else ("ce", "crossentropy")
        return metrics.MeanMetricWrapper(metrics.get(f"{kind}_{long}"), name=short)
    metric = metrics.get(identifier)
    if isinstance(metric, metrics.Metric):
        return metric
    name = getattr(metric, "name", None) or getattr(metric, "__name__", type(metric).__name__)
    return metrics.MeanMetricWrapper(metric, name=name)


class Compilation:
    """The settings, applied to the outputs of one call of the model. It fixes which weights are trained."""

    def __init__(self, model: Any, settings: Settings) -> None:
        self.definition, self._kept = model._definition, settings.kept
        self.output_names = names = model.output_names
        each_loss = _by_output(settings.loss, names, "loss")
        for name in names if isinstance(settings.loss, Mapping) and settings.loss else ():
            if name not in settings.loss:
                logging.getLogger("tensorflow").warning("Output %s has no loss, so it takes no targets.", name)
        columns = zip(
            names,
            model.outputs,
            map(_as_loss, each_loss),
            _by_output(settings.loss_weights, names, "loss_weights", 1.0),
            [mode == "temporal" for mode in _by_output(settings.sample_weight_mode, names, "sample_weight_mode")],
            _by_output(settings.target_tensors, names, "target_tensors"),
            strict=True,
        )
        self.heads = [Head(*column) for column in columns if column[2] is not None]
        self.fed_heads = [head for head in self.heads if head.target is None or feeding.is_fed(head.target)]
        with model._frozen_as(settings.frozen):
            self.trained = model.trainable_weights
            self.updates = model._effects_of([self.definition], model.updates)
        self._extra_losses = model._effects_of([self.definition], model.losses)
        added = [metric for layer in model._all_layers() for metric in getattr(layer, "_added_metrics", ())]
        self._added: list[AddedMetric] = model._effects_of([self.definition], added)
        if not self.heads and not self._extra_losses:
            raise ValueError(f"Model {model.name} cannot be compiled because it has no loss to optimize.")
        self.metrics: dict[str, Any] = {}  # By the name under which they are reported, after "loss".
        self._choose_metrics(settings)
        self._objectives: dict[Form, Objective] = {}
        self.usual = self.objective(tuple((head.output.shape.rank, None) for head in self.heads))
        built_in = [metric for metric in self.metrics.values() if serialization.is_built_in(type(metric))]
        self._zeroing = [total.initializer for metric in built_in for total in metric.weights]
        self._custom_metrics = [metric for metric in self.metrics.values() if metric not in built_in]

    def reset_metrics(self) -> None:
        """In one step where it can, since `train_on_batch` does this after each batch."""
        if self._zeroing:
            state.get_session(self._zeroing[0]).run(self._zeroing)
        for metric in self._custom_metrics:
            metric.reset_states()

    def _keep(self, name: str, make: Any) -> None:
        if name not in self._kept:
            self._kept[name] = make()
        self.metrics[name] = self._kept[name]

    def _choose_metrics(self, settings: Settings) -> None:
        is_several = len(self.output_names) > 1
        for head in self.heads if is_several else ():
            self._keep(f"{head.name}_loss", lambda head=head: metrics.Mean(name=f"{head.name}_loss"))
        plain, weighted = (
            dict(zip(self.output_names, _metrics_by_output(given, self.output_names), strict=True))
            for given in (settings.metrics, settings.weighted_metrics)
        )
        for head in self.heads:
            for is_weighted, identifiers in (False, plain[head.name]), (True, weighted[head.name]):
                for metric in {each.name: each for each in (_as_metric(i, head) for i in identifiers)}.values():
                    name = f"{head.name}_" * is_several + "weighted_" * is_weighted + metric.name
                    if any(metric is other for other in self.metrics.values()):  # Each use needs its own totals.
                        metric = metric.from_config(metric.get_config())
                    self._keep(name := self._free_name(name), lambda metric=metric: metric)
                    head.metrics.append((name, self.metrics[name], is_weighted))
        for added in self._added:
            source = getattr(added.value, "_metric_obj", None) if added.aggregation is None else None
            self._keep(added.name, lambda added=added, source=source: source or metrics.Mean(name=added.name))

    def _free_name(self, name: str) -> str:
        choices = (f"{name}_{number}" if number else name for number in range(len(self.metrics) + 1))
        return next(choice for choice in choices if choice not in self.metrics)

    @property
    def names(self) -> list[str]:
        return ["loss", *self.metrics]

    def objective(self, form: Form) -> Objective:
        if form not in self._objectives:
            with self.definition.outbound_layer.graph.as_default(), calls.within(()):
                self._objectives[form] = Objective(self, form)
        return self._objectives[form]


class Objective:
    """The loss and the metrics for data of one form. Running `results` adds a batch to the metrics."""

    def __init__(self, compilation: Compilation, form: Form) -> None:
        self.targets: list[Tensor] = []
        self.sample_weights: list[Tensor | None] = []
        self.steps: dict[str, Any] = {}  # The model's, by mode.
        self._values: dict[str, Tensor] = {}
        terms = [self._add_head(compilation, head, *ranks) for head, ranks in zip(compilation.heads, form, strict=True)]
        with name_scope("metrics"):
            for added in compilation._added:
                with control_dependencies([self._values[added.name]] if added.name in self._values else []):
                    metric = compilation.metrics[added.name]
                    self._values[added.name] = metric(added.value) if added.aggregation else added.value
        with name_scope("loss"):
            first, *others = terms + compilation._extra_losses
            self.total_loss: Tensor = sum((cast(term, first.dtype) for term in others), first)
            mean = self.total_loss if self.total_loss.shape.rank == 0 else reduce_mean(self.total_loss)
        self.results = [mean, *(self._values[name] for name in compilation.metrics)]

    @property
    def placeholders(self) -> list[Tensor]:
        return [*filter(feeding.is_fed, self.targets), *(each for each in self.sample_weights if each is not None)]

    def _add_head(self, compilation: Compilation, head: Head, rank: int | None, weight_rank: int | None) -> Tensor:
        output, target, weight = head.output, head.target, None
        if target is None:
            target = placeholder(
                output.dtype, None if rank is None else [None] * rank, calls.scope_safe(f"{head.name}_target")
            )
        if weight_rank is not None:
            weight = placeholder(output.dtype, [None] * weight_rank, calls.scope_safe(f"{head.name}_sample_weights"))
        self.targets.append(convert_to_tensor(target))
        self.sample_weights.append(weight)
        with name_scope("loss"), name_scope(calls.scope_safe(f"{head.name}_loss")):
            mask = None if calls.mask_of(output) is None else cast(calls.mask_of(output), output.dtype)
            weight = _product(mask, weight)
            loss = head.loss(target, output, sample_weight=weight)
        with name_scope("metrics"):
            if len(compilation.output_names) > 1:
                self._values[f"{head.name}_loss"] = compilation.metrics[f"{head.name}_loss"](loss)
            for name, metric, is_weighted in head.metrics:
                weights = weight if is_weighted else mask
                self._values[name] = metric(target, output, **{} if weights is None else {"sample_weight": weights})
        return loss if not is_tensor(head.loss_weight) and head.loss_weight == 1 else loss * head.loss_weight


def _product(mask: Tensor | None, weight: Tensor | None) -> Tensor | None:
    """Weights have the leading axes of a mask."""
    if mask is None or weight is None:
        return weight if mask is None else mask
    for _ in range((mask.shape.rank or 0) - (weight.shape.rank or 0)):
        weight = array.expand_dims(weight, -1)
    return mask * weight
