"""`tf.keras.estimator`: a compiled model as an Estimator, whose `model_fn` makes a clone in each graph."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from tensormill import keras
from tensormill.client.session import Session
from tensormill.estimator.estimator import Estimator, WarmStartSettings
from tensormill.estimator.spec import EstimatorSpec, ModeKeys
from tensormill.files import gfile, paths
from tensormill.framework import nest
from tensormill.framework.graph import Graph
from tensormill.framework.sparse_tensor import sparse_placeholder
from tensormill.framework.tensor import Tensor
from tensormill.keras import optimizers, serialization, state
from tensormill.keras.cloning import clone_on, fresh_copy
from tensormill.keras.metrics import Metric
from tensormill.ops import array
from tensormill.ops.math import cast
from tensormill.ops.sources import group, placeholder
from tensormill.training.global_step import get_or_create_global_step
from tensormill.training.saver import Saver

__all__ = ["model_to_estimator"]


def _in_order(given: Any, names: Sequence[str], role: str) -> list[Any]:
    if isinstance(given, Mapping):
        if missing := [name for name in names if name not in given]:
            raise KeyError(f"The {role} have the keys {sorted(given)}, but the model needs {missing[0]!r}.")
        return [given[name] for name in names]
    if len(flat := nest.flatten(given)) != len(names):
        raise ValueError(f"The model takes {role} for {list(names)}, but the input_fn gives {len(flat)}.")
    return flat


def _as_input(feature: Any, like: Any, name: str) -> Any:
    if isinstance(feature, Tensor):
        feature = feature if feature.dtype == like.dtype else cast(feature, like.dtype)
        feature = array.expand_dims(feature, 1) if (feature.shape.rank, like.shape.rank) == (1, 2) else feature
        if not feature.shape.is_compatible_with(like.shape):
            raise ValueError(f"Input {name} takes the shape {like.shape}, but its feature has {feature.shape}.")
        feature.set_shape(like.shape)
    return feature


class _ModelFn:
    def __init__(self, model: Any) -> None:
        self._model = model
        is_wrapped = isinstance(model.optimizer, optimizers.TFOptimizer)
        self._optimizer_config = None if is_wrapped else model.optimizer.get_config()

    def _clone(self, features: Any) -> Any:
        model = self._model
        if model._is_graph_network:
            ordered = _in_order(features, model.input_names, "features")
            features = [*map(_as_input, ordered, model.inputs, model.input_names)]
        elif isinstance(features, Tensor) and features.dtype.is_floating:
            features = cast(features, state.floatx())
        return clone_on(model, features)

    def _compile(self, clone: Any, labels: Any) -> Any:
        if self._optimizer_config is None:
            optimizer = optimizers.TFOptimizer(self._model.optimizer.optimizer)
        else:
            optimizer = type(self._model.optimizer).from_config(self._optimizer_config)
        optimizer.iterations = get_or_create_global_step()
        settings, outputs = self._model._require_compiled(), dict(zip(clone.output_names, clone.outputs, strict=True))
        names = [name for name in outputs if not isinstance(settings.loss, Mapping) or name in settings.loss]
        targets = {}
        for name, label in zip(names, _in_order(labels, names, "labels"), strict=True) if settings.loss else ():
            is_vector = label.shape.rank == 1 and outputs[name].shape.rank != 1
            targets[name] = cast(array.expand_dims(label, 1) if is_vector else label, outputs[name].dtype)
        plain, weighted = nest.map_structure(
            lambda metric: fresh_copy(metric) if isinstance(metric, Metric) else metric,
            (settings.metrics, settings.weighted_metrics),
        )
        clone.compile(optimizer, settings.loss, plain, settings.loss_weights, None, weighted, targets)
        return clone._compilation()

    def __call__(self, features: Any, labels: Any, mode: str) -> EstimatorSpec:
        with state.learning_phase_scope(int(mode == ModeKeys.TRAIN)):
            clone = self._clone(features)
            predictions = dict(zip(clone.output_names, clone.outputs, strict=True))
            if mode == ModeKeys.PREDICT:
                return EstimatorSpec(mode, predictions)
            compilation = self._compile(clone, labels)
            loss, *values = compilation.usual.results
            if mode == ModeKeys.TRAIN:
                return EstimatorSpec(mode, predictions, loss, group(clone._make_train_function().updates))
            pairs = zip(compilation.metrics.items(), values, strict=True)
            metrics = {name: (metric.result(), value) for (name, metric), value in pairs if metric in clone.metrics}
            return EstimatorSpec(mode, predictions, loss, eval_metric_ops=metrics)

    def save_weights(self, prefix: str) -> WarmStartSettings:
        """Under the names that they have in a clone."""
        model, values = self._model, self._model.get_weights()
        with Graph().as_default(), Session() as session:
            if model._definition is None:
                raise ValueError(
                    f"Model {model.name} has weights but no inputs yet. Give it data first, as by `predict`."
                )
            inputs = nest.map_structure(_placeholder_like, model._definition.input_tensors)
            clone = clone_on(model, inputs)
            clone.set_weights(values)
            Saver(clone.weights).save(session, prefix, write_meta_graph=False)
            return WarmStartSettings(prefix, [re.escape(weight.name) + "$" for weight in clone.weights])


def _placeholder_like(x: Any) -> Any:
    return (placeholder if isinstance(x, Tensor) else sparse_placeholder)(x.dtype, x.shape)


def model_to_estimator(
    keras_model: Any = None,
    keras_model_path: Any = None,
    custom_objects: Mapping[str, Any] | None = None,
    model_dir: Any = None,
    config: Any = None,
    checkpoint_format: str = "saver",
) -> Estimator:
    """The Estimator starts from the model's present weights, which it keeps in the folder "keras" of `model_dir`."""
    if (keras_model is None) == (keras_model_path is None):
        raise ValueError("Please specify either `keras_model` or `keras_model_path`, but not both.")
    if checkpoint_format != "saver":
        raise NotImplementedError(f'An Estimator stores variables by name: use "saver", not {checkpoint_format!r}')
    model = keras.models.load_model(keras_model_path, custom_objects) if keras_model is None else keras_model
    if not model._is_compiled:
        raise ValueError("The given keras model has not been compiled yet. Please compile it first.")
    function = _ModelFn(model)

    def model_fn(features: Any, labels: Any, mode: str) -> EstimatorSpec:
        with serialization.custom_object_scope(custom_objects):
            return function(features, labels, mode)

    estimator = Estimator(model_fn, model_dir, config)
    if not model.weights or estimator.latest_checkpoint():
        return estimator
    folder = paths.join(estimator.model_dir, "keras")
    gfile.makedirs(folder)
    with serialization.custom_object_scope(custom_objects):
        start = function.save_weights(paths.join(folder, "keras_model.ckpt"))
    return Estimator(model_fn, config=estimator.config, warm_start_from=start)
