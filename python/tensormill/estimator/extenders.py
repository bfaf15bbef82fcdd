"""Estimators that give more than another does, from the same checkpoints."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from tensormill.estimator.estimator import Estimator
from tensormill.estimator.export import PredictOutput
from tensormill.estimator.run_config import RunConfig
from tensormill.estimator.spec import EstimatorSpec, ModeKeys
from tensormill.framework.arguments import call_with_wanted, fn_args
from tensormill.framework.sparse_tensor import SparseTensor, convert_to_tensor_or_sparse_tensor
from tensormill.ops import sparse


class _Extended(Estimator):
    def __init__(self, inner: Estimator, model_fn: Callable[..., EstimatorSpec]) -> None:
        super().__init__(model_fn, inner.model_dir, inner.config, warm_start_from=inner._warm_start_settings)
        self._params_for = inner._params_for  # type: ignore[method-assign]


def add_metrics(estimator: Estimator, metric_fn: Callable[..., Mapping[str, Any]]) -> Estimator:
    """`metric_fn` takes any of `features`, `labels`, `predictions` and `config`. Its metrics replace namesakes."""
    if unknown := sorted(set(fn_args(metric_fn)) - {"features", "labels", "predictions", "config"}):
        raise ValueError(f"metric_fn ({metric_fn}) has following not expected args: {unknown}")

    def model_fn(features: Any, labels: Any, mode: str, config: RunConfig) -> EstimatorSpec:
        spec = estimator.model_fn(features, labels, mode, config)
        if mode != ModeKeys.EVAL:
            return spec
        added = call_with_wanted(
            metric_fn, features=features, labels=labels, predictions=spec.predictions, config=config
        )
        return spec._replace(eval_metric_ops={**spec.eval_metric_ops, **added})

    return _Extended(estimator, model_fn)


def forward_features(
    estimator: Estimator,
    keys: str | Iterable[str] | None = None,
    sparse_default_values: Mapping[str, Any] | None = None,
) -> Estimator:
    """Adds features, by default all, to the predictions: so a row's key comes back with its result."""
    chosen = None if keys is None else [keys] if isinstance(keys, str) else list(keys)

    def forwarded(features: Any, key: str, predictions: Any) -> Any:
        if key not in features or key in predictions:
            raise ValueError(f"{key!r} must be among the features {list(features)}, and not be a prediction already.")
        feature = convert_to_tensor_or_sparse_tensor(features[key])
        if not isinstance(feature, SparseTensor):
            return feature
        if sparse_default_values is None or key not in sparse_default_values:
            raise ValueError(f"The feature {key!r} is sparse, so it needs an entry in sparse_default_values.")
        return sparse.to_dense(feature, sparse_default_values[key])

    def model_fn(features: Any, labels: Any, mode: str, config: RunConfig) -> EstimatorSpec:
        spec = estimator.model_fn(features, labels, mode, config)
        if mode != ModeKeys.PREDICT:
            return spec
        if not isinstance(spec.predictions, Mapping):
            raise ValueError(
                f"Predictions should be a dict to be able to forward features. Given: {spec.predictions!r}"
            )
        added = {key: forwarded(features, key, spec.predictions) for key in (features if chosen is None else chosen)}
        outputs = {
            name: PredictOutput(output.outputs | added) if isinstance(output, PredictOutput) else output
            for name, output in spec.export_outputs.items()
        }
        return spec._replace(predictions={**spec.predictions, **added}, export_outputs=outputs)

    return _Extended(estimator, model_fn)
