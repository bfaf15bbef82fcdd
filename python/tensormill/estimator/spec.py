"""What a model function is told, and what it answers."""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Iterable, Mapping
from typing import Any

from tensormill.estimator.export import outputs_to_serve
from tensormill.framework import nest
from tensormill.framework.graph import Operation, get_default_graph
from tensormill.framework.tensor import is_tensor
from tensormill.ops import array
from tensormill.training.scaffold import Scaffold
from tensormill.training.session_run_hook import SessionRunHook


class ModeKeys:
    TRAIN = "train"
    EVAL = "eval"
    PREDICT = "infer"


_REQUIRED = {ModeKeys.TRAIN: ("loss", "train_op"), ModeKeys.EVAL: ("loss",), ModeKeys.PREDICT: ("predictions",)}


def checked_hooks(hooks: Iterable[Any] | None) -> tuple[SessionRunHook, ...]:
    hooks = tuple(hooks or ())
    for hook in hooks:
        if not isinstance(hook, SessionRunHook):
            raise TypeError(f"All hooks must be SessionRunHook instances, given: {hook!r}")
    return hooks


def _check_member(what: str, value: Any, may_be_op: bool = False) -> None:
    if not is_tensor(value) and not (may_be_op and isinstance(value, Operation)):
        raise TypeError(f"{what} must be {'Operation or ' * may_be_op}Tensor, given: {value!r}")
    if value.graph is not get_default_graph():
        raise ValueError(f"{what} must be from the default graph. Build it inside the model_fn or the input_fn.")


def _scalar(loss: Any) -> Any:
    _check_member("loss", loss)
    if loss.shape.num_elements() not in (None, 1):
        raise ValueError(f"Loss must be scalar, given: {loss!r}")
    return loss if loss.shape.rank == 0 else array.reshape(loss, [])


def _metric_pairs(metrics: Any) -> dict[str, Any]:
    if not isinstance(metrics, Mapping):
        raise TypeError(f"eval_metric_ops must be a dict, given: {metrics!r}")
    pairs = {}
    for key, metric in metrics.items():
        if hasattr(metric, "update_state"):  # One of Keras's, which has been given its inputs.
            if not metric.updates:
                raise ValueError(f"Please call update_state(...) on the {key!r} metric.")
            metric = metric.result(), list(metric.updates)
        if not isinstance(metric, tuple) or len(metric) != 2:
            raise TypeError(f"Values of eval_metric_ops must be (metric_value, update_op) tuples, given: {metric!r}")
        for part in nest.flatten(metric):
            _check_member(f"eval_metric_ops[{key}]", part, may_be_op=True)
        pairs[key] = metric
    return pairs


class EstimatorSpec(
    namedtuple(
        "EstimatorSpec",
        "mode predictions loss train_op eval_metric_ops export_outputs training_chief_hooks training_hooks scaffold "
        "evaluation_hooks prediction_hooks",
    )
):
    """Training needs `loss` and `train_op`, evaluation `loss`, and prediction `predictions`."""

    def __new__(
        cls,
        mode: str,
        predictions: Any = None,
        loss: Any = None,
        train_op: Any = None,
        eval_metric_ops: Any = None,
        export_outputs: Any = None,
        training_chief_hooks: Any = None,
        training_hooks: Any = None,
        scaffold: Scaffold | None = None,
        evaluation_hooks: Any = None,
        prediction_hooks: Any = None,
    ) -> EstimatorSpec:
        given = {"loss": loss, "train_op": train_op, "predictions": predictions}
        for name in _REQUIRED.get(mode, ()):
            if given[name] is None:
                raise ValueError(f"Missing {name}.")
        if train_op is not None:
            _check_member("train_op", train_op, may_be_op=True)
        if isinstance(predictions, Mapping):
            for key, value in predictions.items():
                _check_member(f"predictions[{key}]", value)
        elif predictions is not None:
            _check_member("predictions", predictions)
        if scaffold is not None and not isinstance(scaffold, Scaffold):
            raise TypeError(f"scaffold must be tf.train.Scaffold. Given: {scaffold!r}")
        return super().__new__(
            cls,
            mode,
            {} if predictions is None else predictions,
            None if loss is None else _scalar(loss),
            train_op,
            _metric_pairs({} if eval_metric_ops is None else eval_metric_ops),
            outputs_to_serve(export_outputs, predictions) if mode == ModeKeys.PREDICT else export_outputs,
            checked_hooks(training_chief_hooks),
            checked_hooks(training_hooks),
            scaffold or Scaffold(),
            checked_hooks(evaluation_hooks),
            checked_hooks(prediction_hooks),
        )

    def _replace(self, **changes: Any) -> EstimatorSpec:
        return type(self)(**self._asdict() | changes)
