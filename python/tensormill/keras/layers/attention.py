"""Attention over `[query, value]` or `[query, value, key]`, each of which is [batch, steps, features]."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tensormill.framework import dtypes
from tensormill.framework.tensor import Tensor
from tensormill.framework.tensor_shape import TensorShape
from tensormill.keras.layer import Layer, as_shapes
from tensormill.ops import array, math, nn
from tensormill.ops.reductions import reduce_sum


class _Attention(Layer):
    """Masked values get no weight, and masked queries give zeros. If `causal`, no query sees a later step."""

    supports_masking = True

    def __init__(self, use_scale: bool, causal: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.use_scale, self.causal = use_scale, causal
        self.scale: Any = None

    def build(self, input_shape: Any) -> None:
        shapes = as_shapes(input_shape)
        self._check_shapes(shapes)
        if self.use_scale:
            self.scale = self._add_scale(shapes[0][-1])
        self.built = True

    def _check_shapes(self, shapes: Any) -> None:
        if not isinstance(shapes, Sequence) or len(shapes) not in (2, 3):
            raise ValueError(f"Layer {self.name} must be called on a list, [query, value] or [query, value, key].")
        query, value, key = (TensorShape(shape) for shape in (shapes[0], shapes[1], shapes[-1]))
        if not (query[-1:].is_compatible_with(key[-1:]) and value[:-1].is_compatible_with(key[:-1])):
            raise ValueError(
                f"Layer {self.name} needs a key for each value, with the features of a query, "
                f"but got the query {query}, the value {value} and the key {key}"
            )

    def _add_scale(self, features: Any) -> Any:
        raise NotImplementedError

    def _calculate_scores(self, query: Any, key: Any) -> Tensor:
        raise NotImplementedError

    def call(self, inputs: Any, mask: Any = None) -> Tensor:
        self._check_shapes([x.shape for x in inputs])
        query_mask, value_mask, *_ = mask or (None, None)
        scores = self._calculate_scores(inputs[0], inputs[-1])
        visible = None if value_mask is None else array.expand_dims(value_mask, -2)
        if self.causal:
            queries, values = (array.range(array.shape(scores)[axis]) for axis in (-2, -1))
            earlier = values <= queries[:, None]
            visible = earlier if visible is None else math.logical_and(visible, earlier)
        if visible is not None:
            penalty = 6e4 if scores.dtype is dtypes.float16 else 1e9
            scores -= penalty * math.cast(math.logical_not(visible), scores.dtype)
        result = math.matmul(nn.softmax(scores), inputs[1])
        return result if query_mask is None else result * math.cast(query_mask, result.dtype)[..., None]

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return mask[0] if mask else None


class Attention(_Attention):
    """Luong's: a score is the dot product of a query and a key."""

    def __init__(self, use_scale: bool = False, **kwargs: Any) -> None:
        super().__init__(use_scale, **kwargs)

    def _add_scale(self, features: Any) -> Any:
        return self.add_weight("scale", [], initializer="ones")

    def _calculate_scores(self, query: Any, key: Any) -> Tensor:
        scores = math.matmul(query, key, transpose_b=True)
        return scores * self.scale if self.use_scale else scores


class AdditiveAttention(_Attention):
    """Bahdanau's: a score is a sum over `tanh(query + key)`."""

    def __init__(self, use_scale: bool = True, **kwargs: Any) -> None:
        super().__init__(use_scale, **kwargs)

    def _add_scale(self, features: Any) -> Any:
        return self.add_weight("scale", [features], initializer="glorot_uniform")

    def _calculate_scores(self, query: Any, key: Any) -> Tensor:
        terms = math.tanh(array.expand_dims(query, -2) + array.expand_dims(key, -3))
        return reduce_sum(terms * self.scale if self.use_scale else terms, -1)
