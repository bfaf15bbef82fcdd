"""The model functions of the ready-made estimators. Their scopes give variables the names that checkpoints have."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from tensormill.estimator.head import Head
from tensormill.estimator.run_config import RunConfig
from tensormill.estimator.spec import EstimatorSpec, ModeKeys
from tensormill.feature_column.models import input_layer, linear_model
from tensormill.framework import dtypes, nest
from tensormill.framework.graph import control_dependencies
from tensormill.framework.tensor import Tensor
from tensormill.layers.core import Dense
from tensormill.layers.core import dropout as drop
from tensormill.layers.normalization import BatchNormalization
from tensormill.ops import array, math
from tensormill.ops.assign import assign_add
from tensormill.ops.initializers import Zeros
from tensormill.ops.nn import zero_fraction
from tensormill.ops.partitioned_variables import min_max_variable_partitioner
from tensormill.ops.variable_scope import get_variable, variable_scope
from tensormill.ops.variables import trainable_variables
from tensormill.summary import ops as summary
from tensormill.training.adam import AdamOptimizer
from tensormill.training.adaptive import AdagradOptimizer, RMSPropOptimizer
from tensormill.training.global_step import get_global_step
from tensormill.training.gradient_descent import GradientDescentOptimizer
from tensormill.training.optimizer import Optimizer
from tensormill.training.regularized import FtrlOptimizer
from tensormill.training.sync_replicas import SyncReplicasOptimizer

ModelFn = Callable[[Any, Any, str, RunConfig], EstimatorSpec]

_OPTIMIZERS: dict[str, Callable[[float], Optimizer]] = {
    "Adagrad": AdagradOptimizer,
    "Adam": AdamOptimizer,
    "Ftrl": FtrlOptimizer,
    "RMSProp": RMSPropOptimizer,
    "SGD": GradientDescentOptimizer,
}
_LEAST_TABLE_PART = 64 << 20


def _optimizer(choice: Any, default_rate: float) -> Optimizer:
    """From a name, an optimizer, or a function that makes one."""
    if isinstance(choice, str) and choice in _OPTIMIZERS:
        return _OPTIMIZERS[choice](default_rate)
    optimizer = choice() if callable(choice) else choice
    if not isinstance(optimizer, Optimizer):
        raise ValueError(f"The optimizer must be a tf.train.Optimizer or one of {list(_OPTIMIZERS)}, not {optimizer!r}")
    return optimizer


def _among_servers(config: RunConfig, least_bytes: int = 256 << 10) -> Any:
    return min_max_variable_partitioner(config.num_ps_replicas, min_slice_size=least_bytes)


def _summarize(values: Tensor, scope: str) -> None:
    summary.scalar(f"{scope}/fraction_of_zero_values", zero_fraction(values))
    summary.histogram(f"{scope}/activation", values)


def _require_dict(features: Any) -> None:
    if not isinstance(features, Mapping):
        raise ValueError(f"features should be a dictionary of `Tensor`s. Given type: {type(features)}")


def linear_logit_fn_builder(units: int, feature_columns: Any, sparse_combiner: str = "sum") -> Callable[..., Tensor]:
    def logit_fn(features: Any) -> Tensor:
        _require_dict(features)
        made: dict[Any, list[Any]] = {}
        logits = linear_model(features, feature_columns, units, sparse_combiner, cols_to_vars=made)
        bias = array.concat(made.pop("bias"), 0)
        summary.histogram("bias", bias) if units > 1 else summary.scalar("bias", bias[0])
        weights = nest.flatten(list(made.values()))
        sizes = [each.shape.num_elements() for each in weights]
        zeros = [zero_fraction(each) * (size / sum(sizes)) for each, size in zip(weights, sizes, strict=True)]
        summary.scalar("fraction_of_zero_weights", math.add_n(zeros))
        return logits

    return logit_fn


def dnn_logit_fn_builder(
    units: int,
    hidden_units: Sequence[int],
    feature_columns: Any,
    activation_fn: Any,
    dropout: float | None,
    input_layer_partitioner: Any,
    batch_norm: bool,
) -> Callable[..., Tensor]:
    def logit_fn(features: Any, mode: str) -> Tensor:
        _require_dict(features)
        is_training = mode == ModeKeys.TRAIN
        with variable_scope("input_from_feature_columns", partitioner=input_layer_partitioner):
            x = input_layer(features, feature_columns)
        for index, width in enumerate(hidden_units):
            with variable_scope(f"hiddenlayer_{index}") as scope:
                x = Dense(width, activation_fn, _scope=scope)(x)
                if dropout is not None and is_training:
                    x = drop(x, dropout, training=True)
                if batch_norm:
                    x = BatchNormalization(momentum=0.999, name=f"batchnorm_{index}")(x, training=is_training)
            _summarize(x, scope.name)
        with variable_scope("logits") as scope:
            x = Dense(units, _scope=scope)(x)
        _summarize(x, scope.name)
        return x

    return logit_fn


def baseline_model_fn(head: Head, optimizer: Any) -> ModelFn:
    def model_fn(features: Any, labels: Any, mode: str, config: RunConfig) -> EstimatorSpec:
        first = nest.flatten(features)[0]
        count = (
            math.cast(first.dense_shape[0], dtypes.int32) if hasattr(first, "dense_shape") else array.shape(first)[0]
        )
        with variable_scope("baseline"):
            logits = get_variable("bias", [head.logits_dimension], initializer=Zeros()) + array.zeros([count, 1])
        return head.create_estimator_spec(features, mode, logits, labels, _optimizer(optimizer, 0.3))

    return model_fn


def linear_model_fn(head: Head, columns: Iterable[Any], optimizer: Any, partitioner: Any, combiner: str) -> ModelFn:
    columns = list(columns)

    def model_fn(features: Any, labels: Any, mode: str, config: RunConfig) -> EstimatorSpec:
        with variable_scope("linear", partitioner=partitioner or _among_servers(config, _LEAST_TABLE_PART)):
            logits = linear_logit_fn_builder(head.logits_dimension, columns, combiner)(features)
            rate = min(0.2, len(columns) ** -0.5)
            return head.create_estimator_spec(features, mode, logits, labels, _optimizer(optimizer, rate))

    return model_fn


def dnn_model_fn(
    head: Head,
    hidden_units: Sequence[int],
    columns: Iterable[Any],
    optimizer: Any,
    activation: Any,
    dropout: float | None,
    partitioner: Any,
    batch_norm: bool,
) -> ModelFn:
    columns = list(columns)

    def model_fn(features: Any, labels: Any, mode: str, config: RunConfig) -> EstimatorSpec:
        for_tables = partitioner or _among_servers(config, _LEAST_TABLE_PART)
        network = dnn_logit_fn_builder(
            head.logits_dimension, hidden_units, columns, activation, dropout, for_tables, batch_norm
        )
        with variable_scope("dnn", partitioner=_among_servers(config)):
            return head.create_estimator_spec(
                features, mode, network(features, mode), labels, _optimizer(optimizer, 0.05)
            )

    return model_fn


def combined_model_fn(
    head: Head,
    linear_columns: Iterable[Any] | None,
    linear_optimizer: Any,
    dnn_columns: Iterable[Any] | None,
    dnn_optimizer: Any,
    hidden_units: Sequence[int] | None,
    activation: Any,
    dropout: float | None,
    partitioner: Any,
    batch_norm: bool,
    combiner: str,
) -> ModelFn:
    """The sum of the two models' logits. Each has its own optimizer."""
    wide, deep = list(linear_columns or ()), list(dnn_columns or ())
    if not wide and not deep:
        raise ValueError("Either linear_feature_columns or dnn_feature_columns must be defined.")
    if deep and not hidden_units:
        raise ValueError("dnn_hidden_units must be defined when dnn_feature_columns is specified.")

    def model_fn(features: Any, labels: Any, mode: str, config: RunConfig) -> EstimatorSpec:
        for_tables, units = partitioner or _among_servers(config, _LEAST_TABLE_PART), head.logits_dimension
        logits, optimizers = [], {}
        if deep:
            with variable_scope("dnn", partitioner=_among_servers(config)) as scope:
                network = dnn_logit_fn_builder(
                    units, hidden_units or (), deep, activation, dropout, for_tables, batch_norm
                )
                logits.append(network(features, mode))
            optimizers[scope.name] = _optimizer(dnn_optimizer, 0.001)
        if wide:
            with variable_scope("linear", partitioner=for_tables) as scope:
                logits.append(linear_logit_fn_builder(units, wide, combiner)(features))
                _summarize(logits[-1], scope.name)
            optimizers[scope.name] = _optimizer(linear_optimizer, min(0.005, len(wide) ** -0.5))
        if any(isinstance(each, SyncReplicasOptimizer) for each in optimizers.values()):
            raise ValueError("SyncReplicasOptimizer cannot be one of a model's two optimizers.")

        def train(loss: Tensor) -> Any:
            steps = [each.minimize(loss, var_list=trainable_variables(f"{name}/")) for name, each in optimizers.items()]
            with control_dependencies(steps):
                return assign_add(get_global_step(), 1).op

        return head.create_estimator_spec(features, mode, math.add_n(logits), labels, train_op_fn=train)

    return model_fn
