"""`tf.keras.losses`: functions that give each example's loss, and classes that weight and reduce them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from math import log
from typing import Any

from tensormill.framework.graph import name_scope
from tensormill.framework.tensor import Tensor, convert_to_tensor, is_tensor
from tensormill.keras import serialization, state
from tensormill.keras.backend import scoring
from tensormill.keras.serialization import Configurable, register
from tensormill.ops import array, math, weighted_losses
from tensormill.ops.nn import relu, softplus
from tensormill.ops.norms import clip_by_value, l2_normalize
from tensormill.ops.reductions import reduce_all, reduce_max, reduce_mean, reduce_sum
from tensormill.ops.weighting import aligned, squeezed_to, with_rank_of

Function = Callable[..., Tensor]


def _shared(*names: str) -> Callable[[Function], Function]:
    """Each loss is a metric too."""
    return lambda function: register("metric", *names)(register("loss", *names)(function))


def _pair(y_true: Any, y_pred: Any) -> tuple[Tensor, Tensor]:
    y_pred = convert_to_tensor(y_pred)
    return math.cast(y_true, y_pred.dtype), y_pred


@_shared("mse", "MSE")
def mean_squared_error(y_true: Any, y_pred: Any) -> Tensor:
    return reduce_mean(math.squared_difference(*_pair(y_true, y_pred)), -1)


@_shared("mae", "MAE")
def mean_absolute_error(y_true: Any, y_pred: Any) -> Tensor:
    return reduce_mean(math.abs(math.subtract(*_pair(y_true, y_pred))), -1)


@_shared("mape", "MAPE")
def mean_absolute_percentage_error(y_true: Any, y_pred: Any) -> Tensor:
    y_true, y_pred = _pair(y_true, y_pred)
    return 100 * reduce_mean(math.abs(y_true - y_pred) / math.maximum(math.abs(y_true), state.epsilon()), -1)


@_shared("msle", "MSLE")
def mean_squared_logarithmic_error(y_true: Any, y_pred: Any) -> Tensor:
    return mean_squared_error(*(math.log1p(math.maximum(y, state.epsilon())) for y in _pair(y_true, y_pred)))


def _shortfall(y_true: Any, y_pred: Any) -> Tensor:
    """From a margin of 1. Labels that are all 0 or 1 count as -1 and 1."""
    y_true, y_pred = _pair(y_true, y_pred)
    are_binary = reduce_all(math.equal(y_true, 0) | math.equal(y_true, 1))
    return relu(1 - math.where_v2(are_binary, 2 * y_true - 1, y_true) * y_pred)


@_shared()
def hinge(y_true: Any, y_pred: Any) -> Tensor:
    return reduce_mean(_shortfall(y_true, y_pred), -1)


@_shared()
def squared_hinge(y_true: Any, y_pred: Any) -> Tensor:
    return reduce_mean(math.square(_shortfall(y_true, y_pred)), -1)


@_shared()
def categorical_hinge(y_true: Any, y_pred: Any) -> Tensor:
    y_true, y_pred = _pair(y_true, y_pred)
    return relu(reduce_max((1 - y_true) * y_pred, -1) - reduce_sum(y_true * y_pred, -1) + 1)


@_shared("huber")
def huber_loss(y_true: Any, y_pred: Any, delta: float = 1.0) -> Tensor:
    """Unlike the others, it gives a loss for each element."""
    return weighted_losses.huber_terms(math.subtract(*_pair(y_true, y_pred)), delta)


@_shared("log_cosh")
def logcosh(y_true: Any, y_pred: Any) -> Tensor:
    error = math.subtract(*_pair(y_true, y_pred))
    return reduce_mean(error + softplus(-2 * error) - log(2), -1)


def _smoothed(labels: Tensor, amount: Any, classes: Any) -> Tensor:
    if not is_tensor(amount) and not amount:
        return labels
    return labels * (1 - amount) + amount / math.cast(classes, labels.dtype)


@_shared()
def categorical_crossentropy(y_true: Any, y_pred: Any, from_logits: bool = False, label_smoothing: Any = 0) -> Tensor:
    y_true, y_pred = _pair(y_true, y_pred)
    labels = _smoothed(y_true, label_smoothing, array.shape(y_true)[-1])
    return scoring.categorical_crossentropy(labels, y_pred, from_logits)


@_shared()
def sparse_categorical_crossentropy(y_true: Any, y_pred: Any, from_logits: bool = False, axis: int = -1) -> Tensor:
    return scoring.sparse_categorical_crossentropy(y_true, y_pred, from_logits, axis)


@_shared()
def binary_crossentropy(y_true: Any, y_pred: Any, from_logits: bool = False, label_smoothing: Any = 0) -> Tensor:
    y_true, y_pred = _pair(y_true, y_pred)
    return reduce_mean(scoring.binary_crossentropy(_smoothed(y_true, label_smoothing, 2), y_pred, from_logits), -1)


@_shared("kld", "KLD", "kl_divergence")
def kullback_leibler_divergence(y_true: Any, y_pred: Any) -> Tensor:
    y_true, y_pred = (clip_by_value(y, state.epsilon(), 1) for y in _pair(y_true, y_pred))
    return reduce_sum(y_true * math.log(y_true / y_pred), -1)


@_shared()
def poisson(y_true: Any, y_pred: Any) -> Tensor:
    y_true, y_pred = _pair(y_true, y_pred)
    return reduce_mean(y_pred - y_true * math.log(y_pred + state.epsilon()), -1)


@_shared("cosine", "cosine_similarity")
def cosine_proximity(y_true: Any, y_pred: Any, axis: int = -1) -> Tensor:
    """The cosine itself, as in TensorFlow 1.15: it is 1 for vectors that agree."""
    y_true, y_pred = _pair(y_true, y_pred)
    return reduce_sum(l2_normalize(y_true, axis) * l2_normalize(y_pred, axis), axis)


mse = MSE = mean_squared_error
mae = MAE = mean_absolute_error
mape = MAPE = mean_absolute_percentage_error
msle = MSLE = mean_squared_logarithmic_error
kld = KLD = kullback_leibler_divergence
cosine = cosine_similarity = cosine_proximity


class Reduction:
    """`AUTO` is `SUM_OVER_BATCH_SIZE`: the weighted sum, over the number of losses."""

    AUTO = "auto"
    NONE = "none"
    SUM = "sum"
    SUM_OVER_BATCH_SIZE = "sum_over_batch_size"

    @classmethod
    def all(cls) -> tuple[str, ...]:
        return cls.AUTO, cls.NONE, cls.SUM, cls.SUM_OVER_BATCH_SIZE

    @classmethod
    def validate(cls, key: str) -> None:
        if key not in cls.all():
            raise ValueError(f"Invalid Reduction Key {key}.")


def lined_up(sample_weight: Any, values: Tensor) -> Tensor:
    """Weights of the values' dtype that broadcast with them, if their first axes agree."""
    weights = math.cast(convert_to_tensor(sample_weight, dtype_hint=values.dtype), values.dtype)
    return weights if values.shape.rank == 0 else with_rank_of(squeezed_to(weights, values), values)


def compute_weighted_loss(losses: Any, sample_weight: Any = None, reduction: str = Reduction.AUTO) -> Tensor:
    Reduction.validate(reduction)
    losses = convert_to_tensor(losses)
    if sample_weight is not None:
        losses *= lined_up(sample_weight, losses)
    if reduction == Reduction.NONE:
        return losses
    kinds = weighted_losses.Reduction
    kind = kinds.SUM if reduction == Reduction.SUM else kinds.SUM_OVER_BATCH_SIZE
    return weighted_losses.compute_weighted_loss(losses, loss_collection=None, reduction=kind)


class Loss(Configurable):
    """Subclasses override `call`, to give the loss of each example."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if serialization.is_built_in(cls):
            register("loss")(cls)

    def __init__(self, reduction: str = Reduction.AUTO, name: str | None = None) -> None:
        Reduction.validate(reduction)
        self.reduction = reduction
        self.name = name

    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Tensor:
        with name_scope(type(self).__name__.strip("_"), values=[y_pred, y_true, sample_weight]):
            return compute_weighted_loss(self.call(y_true, y_pred), sample_weight, self.reduction)

    def call(self, y_true: Any, y_pred: Any) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must override `call`")


class LossFunctionWrapper(Loss):
    """The Loss of `fn(y_true, y_pred, **kwargs)`."""

    def __init__(self, fn: Any, reduction: str = Reduction.AUTO, name: str | None = None, **kwargs: Any) -> None:
        super().__init__(reduction, name)
        self.fn = serialization.get("loss", fn)
        self._fn_kwargs = kwargs

    def call(self, y_true: Any, y_pred: Any) -> Tensor:
        if is_tensor(y_true) and is_tensor(y_pred):
            y_true, y_pred = aligned(y_true, y_pred)
        return self.fn(y_true, y_pred, **self._fn_kwargs)

    def _config_value(self, key: str) -> Any:
        return self._fn_kwargs[key] if key in self._fn_kwargs else getattr(self, key)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | serialization.serialize(self._fn_kwargs)


class MeanSquaredError(LossFunctionWrapper):
    def __init__(self, reduction: str = Reduction.AUTO, name: str | None = "mean_squared_error") -> None:
        super().__init__(mean_squared_error, reduction, name)


class MeanAbsoluteError(LossFunctionWrapper):
    def __init__(self, reduction: str = Reduction.AUTO, name: str | None = "mean_absolute_error") -> None:
        super().__init__(mean_absolute_error, reduction, name)


class MeanAbsolutePercentageError(LossFunctionWrapper):
    def __init__(self, reduction: str = Reduction.AUTO, name: str | None = "mean_absolute_percentage_error") -> None:
        super().__init__(mean_absolute_percentage_error, reduction, name)


class MeanSquaredLogarithmicError(LossFunctionWrapper):
    def __init__(self, reduction: str = Reduction.AUTO, name: str | None = "mean_squared_logarithmic_error") -> None:
        super().__init__(mean_squared_logarithmic_error, reduction, name)


class Hinge(LossFunctionWrapper):
    def __init__(self, reduction: str = Reduction.AUTO, name: str | None = "hinge") -> None:
        super().__init__(hinge, reduction, name)


class SquaredHinge(LossFunctionWrapper):
    def __init__(self, reduction: str = Reduction.AUTO, name: str | None = "squared_hinge") -> None:
        super().__init__(squared_hinge, reduction, name)


class CategoricalHinge(LossFunctionWrapper):
    def __init__(self, reduction: str = Reduction.AUTO, name: str | None = "categorical_hinge") -> None:
        super().__init__(categorical_hinge, reduction, name)


class LogCosh(LossFunctionWrapper):
    def __init__(self, reduction: str = Reduction.AUTO, name: str | None = "logcosh") -> None:
        super().__init__(logcosh, reduction, name)


class KLDivergence(LossFunctionWrapper):
    def __init__(self, reduction: str = Reduction.AUTO, name: str | None = "kullback_leibler_divergence") -> None:
        super().__init__(kullback_leibler_divergence, reduction, name)


class Poisson(LossFunctionWrapper):
    def __init__(self, reduction: str = Reduction.AUTO, name: str | None = "poisson") -> None:
        super().__init__(poisson, reduction, name)


class Huber(LossFunctionWrapper):
    def __init__(self, delta: float = 1.0, reduction: str = Reduction.AUTO, name: str | None = "huber_loss") -> None:
        super().__init__(huber_loss, reduction, name, delta=delta)


class CosineSimilarity(LossFunctionWrapper):
    def __init__(self, axis: int = -1, reduction: str = Reduction.AUTO, name: str | None = "cosine_similarity") -> None:
        super().__init__(cosine_similarity, reduction, name, axis=axis)


class BinaryCrossentropy(LossFunctionWrapper):
    def __init__(
        self,
        from_logits: bool = False,
        label_smoothing: Any = 0,
        reduction: str = Reduction.AUTO,
        name: str | None = "binary_crossentropy",
    ) -> None:
        super().__init__(binary_crossentropy, reduction, name, from_logits=from_logits, label_smoothing=label_smoothing)


class CategoricalCrossentropy(LossFunctionWrapper):
    def __init__(
        self,
        from_logits: bool = False,
        label_smoothing: Any = 0,
        reduction: str = Reduction.AUTO,
        name: str | None = "categorical_crossentropy",
    ) -> None:
        super().__init__(
            categorical_crossentropy, reduction, name, from_logits=from_logits, label_smoothing=label_smoothing
        )


class SparseCategoricalCrossentropy(LossFunctionWrapper):
    def __init__(
        self,
        from_logits: bool = False,
        reduction: str = Reduction.AUTO,
        name: str | None = "sparse_categorical_crossentropy",
    ) -> None:
        super().__init__(sparse_categorical_crossentropy, reduction, name, from_logits=from_logits)


def serialize(loss: Any) -> Any:
    return serialization.serialize_keras_object(loss)


def deserialize(name: Any, custom_objects: Mapping[str, Any] | None = None) -> Any:
    return serialization.deserialize("loss", name, custom_objects)


def get(identifier: Any) -> Any:
    return serialization.get("loss", identifier)
