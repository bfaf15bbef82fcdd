"""Decodes Example records into named items, each of which a handler makes from some of the parsed features."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tensormill.contrib.slim.providers import DataDecoder
from tensormill.framework import dtypes
from tensormill.framework.sparse_tensor import SparseTensor
from tensormill.image.codecs import decode_image
from tensormill.ops import array, math
from tensormill.ops.control_flow import cond
from tensormill.ops.functional import map_fn
from tensormill.ops.parsing import decode_raw, parse_single_example
from tensormill.ops.sparse import to_dense

Features = Mapping[str, Any]


def _dense(feature: Any, default_value: Any = 0) -> Any:
    return to_dense(feature, default_value) if isinstance(feature, SparseTensor) else feature


class ItemHandler:
    def __init__(self, keys: str | Sequence[str]) -> None:
        self.keys = [keys] if isinstance(keys, str) else list(keys)

    def tensors_to_item(self, keys_to_tensors: Features) -> Any:
        raise NotImplementedError


class ItemHandlerCallback(ItemHandler):
    def __init__(self, keys: str | Sequence[str], func: Callable[[Features], Any]) -> None:
        super().__init__(keys)
        self._func = func

    def tensors_to_item(self, keys_to_tensors: Features) -> Any:
        return self._func(keys_to_tensors)


class BoundingBox(ItemHandler):
    """A row of four sides for each box."""

    def __init__(self, keys: Sequence[str] | None = None, prefix: str = "") -> None:
        if keys is not None and len(keys) != 4:
            raise ValueError(f"BoundingBox expects 4 keys but got {len(keys)}")
        super().__init__([prefix + key for key in keys or ("ymin", "xmin", "ymax", "xmax")])

    def tensors_to_item(self, keys_to_tensors: Features) -> Any:
        return array.stack([_dense(keys_to_tensors[key]) for key in self.keys], axis=1)


class Tensor(ItemHandler):
    """A feature as a dense tensor, whose shape may be given, or held by other features."""

    def __init__(self, tensor_key: str, shape_keys: Any = None, shape: Any = None, default_value: Any = 0) -> None:
        if shape_keys and shape is not None:
            raise ValueError("Cannot specify both shape_keys and shape parameters.")
        super().__init__([tensor_key, *([shape_keys] if isinstance(shape_keys, str) else shape_keys or ())])
        self._shape, self._default_value = shape, default_value

    def tensors_to_item(self, keys_to_tensors: Features) -> Any:
        values, *extents = (keys_to_tensors[key] for key in self.keys)
        shape = array.reshape(array.stack([_dense(each) for each in extents]), [-1]) if extents else self._shape
        is_text = values.dtype is dtypes.string
        values = _dense(values, "" if is_text and self._default_value == 0 else self._default_value)
        return values if shape is None else array.reshape(values, shape)


class Image(ItemHandler):
    """An encoded image; or bare pixels, if the format feature is "raw"."""

    def __init__(
        self,
        image_key: str | None = None,
        format_key: str | None = None,
        shape: Any = None,
        channels: int = 3,
        dtype: Any = dtypes.uint8,
        repeated: bool = False,
    ) -> None:
        super().__init__([image_key or "image/encoded", format_key or "image/format"])
        self._shape, self._channels, self._dtype, self._repeated = shape, channels, dtype, repeated

    def tensors_to_item(self, keys_to_tensors: Features) -> Any:
        encoded, kind = (keys_to_tensors[key] for key in self.keys)
        is_raw = math.equal(kind, "raw") | math.equal(kind, "RAW")

        def decode(data: Any) -> Any:
            image = cond(
                is_raw,
                lambda: decode_raw(data, self._dtype),
                lambda: math.cast(decode_image(data, self._channels), self._dtype),
            )
            if self._shape is not None:
                return array.reshape(image, self._shape)
            image.set_shape([None, None, self._channels])
            return image

        return map_fn(decode, encoded, self._dtype) if self._repeated else decode(encoded)


class TFExampleDecoder(DataDecoder):
    def __init__(self, keys_to_features: Features, items_to_handlers: Mapping[str, ItemHandler]) -> None:
        self._keys_to_features, self._items_to_handlers = keys_to_features, items_to_handlers

    def list_items(self) -> list[str]:
        return list(self._items_to_handlers)

    def decode(self, serialized_example: Any, items: Sequence[str] | None = None) -> list[Any]:
        features = parse_single_example(serialized_example, self._keys_to_features)
        handlers = [self._items_to_handlers[item] for item in items or self.list_items()]
        return [handler.tensors_to_item({key: features[key] for key in handler.keys}) for handler in handlers]
