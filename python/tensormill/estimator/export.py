"""`tf.estimator.export`: the inputs and outputs of a model that is served."""

from __future__ import annotations

import abc
from collections import namedtuple
from collections.abc import Callable, Mapping
from typing import Any

from tensormill.framework import dtypes
from tensormill.framework.tensor import is_tensor
from tensormill.models import signatures
from tensormill.models.constants import Signatures
from tensormill.ops.parsing import parse_example
from tensormill.ops.sources import placeholder

DEFAULT_KEY = Signatures.DEFAULT_SERVING_SIGNATURE_DEF_KEY


def _named(what: str, tensors: Any, default_key: str) -> dict[str, Any]:
    if tensors is None:
        raise ValueError(f"{what} must be defined.")
    named = dict(tensors) if isinstance(tensors, Mapping) else {default_key: tensors}
    for key, tensor in named.items():
        if not isinstance(key, str | int) or not is_tensor(tensor):
            raise ValueError(f"{what} must be Tensors or SparseTensors by name, but {key!r} is {tensor!r}")
    return named


class ServingInputReceiver(
    namedtuple("ServingInputReceiver", "features receiver_tensors receiver_tensors_alternatives")
):
    """The tensors that a request feeds, and the features that the model function gets from them."""

    def __new__(
        cls, features: Any, receiver_tensors: Any, receiver_tensors_alternatives: Any = None
    ) -> ServingInputReceiver:
        alternatives = receiver_tensors_alternatives and {
            name: _named("receiver_tensors_alternatives", tensors, "input")
            for name, tensors in receiver_tensors_alternatives.items()
        }
        receivers = _named("receiver_tensors", receiver_tensors, "input")
        return super().__new__(cls, cls._features(features), receivers, alternatives)

    @staticmethod
    def _features(features: Any) -> Any:
        return _named("features", features, "feature")


class TensorServingInputReceiver(ServingInputReceiver):
    """For a model function that takes one tensor, and not a dict."""

    @staticmethod
    def _features(features: Any) -> Any:
        if not is_tensor(features):
            raise ValueError(f"features must be a Tensor or a SparseTensor, not {features!r}")
        return features


def build_parsing_serving_input_receiver_fn(
    feature_spec: Mapping[str, Any], default_batch_size: int | None = None
) -> Callable[[], ServingInputReceiver]:
    """Requests hold serialized Examples."""

    def receive() -> ServingInputReceiver:
        examples = placeholder(dtypes.string, [default_batch_size], "input_example_tensor")
        return ServingInputReceiver(parse_example(examples, feature_spec), {"examples": examples})

    return receive


def build_raw_serving_input_receiver_fn(
    features: Mapping[str, Any], default_batch_size: int | None = None
) -> Callable[[], ServingInputReceiver]:
    """Requests hold tensors like these, but for the size of their batch."""

    def like(tensor: Any) -> Any:
        shape = None if tensor.shape.rank is None else [default_batch_size, *tensor.shape.as_list()[1:]]
        return placeholder(tensor.dtype.base_dtype, shape, tensor.op.name)

    def receive() -> ServingInputReceiver:
        placeholders = {key: like(tensor) for key, tensor in features.items()}
        return ServingInputReceiver(placeholders, placeholders)

    return receive


class ExportOutput(abc.ABC):
    @abc.abstractmethod
    def as_signature_def(self, receiver_tensors: Mapping[str, Any]) -> Any:
        """Raises ValueError if its method cannot take these inputs."""


def _examples(method: str, receiver_tensors: Mapping[str, Any]) -> Any:
    if [tensor.dtype for tensor in receiver_tensors.values()] != [dtypes.string]:
        raise ValueError(f"{method} input must be a single string Tensor, not {list(receiver_tensors)}")
    return next(iter(receiver_tensors.values()))


def _require_floats(what: str, tensor: Any) -> None:
    if not is_tensor(tensor) or not tensor.dtype.is_floating:
        raise ValueError(f"{what} must be a float32 Tensor; got {tensor!r}")


class ClassificationOutput(ExportOutput):
    def __init__(self, scores: Any = None, classes: Any = None) -> None:
        if scores is None and classes is None:
            raise ValueError("At least one of scores and classes must be set.")
        if scores is not None:
            _require_floats("Classification scores", scores)
        if classes is not None and not (is_tensor(classes) and classes.dtype == dtypes.string):
            raise ValueError(f"Classification classes must be a string Tensor; got {classes!r}")
        self.scores, self.classes = scores, classes

    def as_signature_def(self, receiver_tensors: Mapping[str, Any]) -> Any:
        examples = _examples("Classification", receiver_tensors)
        return signatures.classification_signature_def(examples, self.classes, self.scores)


class RegressionOutput(ExportOutput):
    def __init__(self, value: Any) -> None:
        _require_floats("Regression output value", value)
        self.value = value

    def as_signature_def(self, receiver_tensors: Mapping[str, Any]) -> Any:
        return signatures.regression_signature_def(_examples("Regression", receiver_tensors), self.value)


class PredictOutput(ExportOutput):
    def __init__(self, outputs: Any) -> None:
        if isinstance(outputs, Mapping):
            outputs = {"/".join(key) if isinstance(key, tuple) else key: value for key, value in outputs.items()}
        self.outputs = _named("Prediction outputs", outputs, "output")

    def as_signature_def(self, receiver_tensors: Mapping[str, Any]) -> Any:
        return signatures.predict_signature_def(receiver_tensors, self.outputs)


def outputs_to_serve(export_outputs: Any, predictions: Any) -> dict[str, ExportOutput]:
    """A model function's outputs, among which is a default."""
    if export_outputs is None:
        return {DEFAULT_KEY: PredictOutput(predictions)}
    if not isinstance(export_outputs, Mapping) or not all(isinstance(x, ExportOutput) for x in export_outputs.values()):
        raise TypeError(f"export_outputs must be a dict of ExportOutput objects, given: {export_outputs!r}")
    if len(export_outputs) > 1 and DEFAULT_KEY not in export_outputs:
        raise ValueError(f"Multiple export_outputs were provided, but none of them is named {DEFAULT_KEY!r}")
    return {DEFAULT_KEY: next(iter(export_outputs.values())), **export_outputs} if export_outputs else {}
