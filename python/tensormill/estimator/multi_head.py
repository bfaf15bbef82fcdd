"""Several heads on one network, for a model that learns several tasks."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tensormill.estimator.export import DEFAULT_KEY, PredictOutput
from tensormill.estimator.head import Head, training_op
from tensormill.estimator.spec import EstimatorSpec, ModeKeys
from tensormill.framework.tensor import Tensor
from tensormill.metrics.means import mean
from tensormill.ops import array, math
from tensormill.ops.sources import no_op
from tensormill.summary import ops as summary


class MultiHead:
    """Labels are a dict by the heads' names. So are logits, or else they lie side by side in one tensor."""

    def __init__(self, heads: Sequence[Head], head_weights: Sequence[float] | None = None) -> None:
        self._heads = {head.name: head for head in heads if head.name}
        if not heads or len(self._heads) < len(heads):
            raise ValueError(f"Each head needs a name of its own. Given: {[head.name for head in heads]}")
        if head_weights and len(head_weights) != len(heads):
            raise ValueError(f"There are {len(heads)} heads, but {len(head_weights)} head_weights.")
        self._weights = head_weights or [1.0] * len(heads)
        self.name = "_".join(self._heads)
        self.logits_dimension = sum(head.logits_dimension for head in heads)

    def _by_head(self, what: str, given: Any) -> Mapping[str, Any]:
        if not isinstance(given, Mapping) or not self._heads.keys() <= given.keys():
            raise ValueError(f"{what} must be a dict with the keys {list(self._heads)}. Given: {given!r}")
        return given

    def create_estimator_spec(
        self,
        features: Any,
        mode: str,
        logits: Any,
        labels: Any = None,
        optimizer: Any = None,
        train_op_fn: Callable[[Tensor], Any] | None = None,
    ) -> EstimatorSpec:
        if not isinstance(logits, Mapping):
            parts = array.split(logits, [head.logits_dimension for head in self._heads.values()], -1)
            logits = dict(zip(self._heads, parts, strict=True))
        logits = self._by_head("logits", logits)
        labels = dict.fromkeys(self._heads) if mode == ModeKeys.PREDICT else self._by_head("labels", labels)
        specs = {
            name: head.create_estimator_spec(features, mode, logits[name], labels[name], train_op_fn=lambda _: no_op())
            for name, head in self._heads.items()
        }
        predictions = {(name, key): value for name, spec in specs.items() for key, value in spec.predictions.items()}
        if mode == ModeKeys.PREDICT:
            outputs = {
                name if key == DEFAULT_KEY else f"{name}/{key}": output
                for name, spec in specs.items()
                for key, output in spec.export_outputs.items()
            }
            outputs |= {DEFAULT_KEY: outputs[next(iter(specs))], "predict": PredictOutput(predictions)}
            return EstimatorSpec(mode, predictions, export_outputs=outputs)
        loss = math.add_n([spec.loss * weight for spec, weight in zip(specs.values(), self._weights, strict=True)])
        if mode == ModeKeys.EVAL:
            metrics = {key: metric for spec in specs.values() for key, metric in spec.eval_metric_ops.items()}
            metrics |= {f"loss/{name}": mean(spec.loss) for name, spec in specs.items()}
            return EstimatorSpec(mode, predictions, loss, eval_metric_ops=metrics)
        summary.scalar("loss", loss)
        return EstimatorSpec(mode, predictions, loss, training_op(loss, optimizer, train_op_fn))
