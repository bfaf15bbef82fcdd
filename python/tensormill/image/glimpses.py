"""Windows that may reach past an image's edge."""

from __future__ import annotations

from typing import Any

from tensormill import raw_ops
from tensormill.framework import dtypes
from tensormill.framework.exports import export
from tensormill.framework.graph import name_scope
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.ops import array, math
from tensormill.ops.random import random_normal, random_uniform
from tensormill.ops.reductions import reduce_max, reduce_mean, reduce_min


def _noise_like(images: Tensor, shape: Tensor, is_uniform: bool) -> Tensor:
    """Noise within the range of each channel of each image."""
    low, high, mean = (reduce(images, [1, 2], keepdims=True) for reduce in (reduce_min, reduce_max, reduce_mean))
    if is_uniform:
        return low + (high - low) * random_uniform(shape)
    deviation = raw_ops.Sqrt(reduce_mean(raw_ops.SquaredDifference(images, mean), [1, 2], keepdims=True))
    return raw_ops.Minimum(raw_ops.Maximum(mean + deviation * random_normal(shape), low), high)


@export("image.extract_glimpse")
def extract_glimpse(
    input: Any,
    size: Any,
    offsets: Any,
    centered: bool = True,
    normalized: bool = True,
    uniform_noise: bool = True,
    name: str | None = None,
) -> Tensor:
    """A window of `size` from each image, around its (y, x) in `offsets`. Noise fills what lies outside."""
    with name_scope(name, "ExtractGlimpse", [input, size, offsets]) as scope:
        images = raw_ops.EnsureShape(convert_to_tensor(input, dtypes.float32), [None] * 4)
        offsets = raw_ops.EnsureShape(convert_to_tensor(offsets, dtypes.float32), [images.shape[0], 2])
        size = convert_to_tensor(size, dtypes.int32)
        size.shape.assert_is_compatible_with([2])
        extents = array.shape(images)[1:3]
        lengths = math.cast(extents, dtypes.float32)
        centres = offsets * lengths if normalized else offsets
        centres = (centres + lengths) / 2 if centered else centres
        corners = math.cast(centres - math.cast(size, dtypes.float32) / 2, dtypes.int32)
        window, is_inside = images, []
        for axis in 0, 1:
            wanted = corners[:, axis, None] + raw_ops.Range(0, size[axis], 1)
            nearest = raw_ops.Minimum(raw_ops.Maximum(wanted, 0), extents[axis] - 1)
            window = array.gather(window, nearest, axis=1 + axis, batch_dims=1)
            is_inside.append(raw_ops.Equal(wanted, nearest))
        mask = is_inside[0][:, :, None, None] & is_inside[1][:, None, :, None]
        glimpse = raw_ops.SelectV2(mask, window, _noise_like(images, array.shape(window), uniform_noise))
        return raw_ops.StopGradient(glimpse, name=scope)
