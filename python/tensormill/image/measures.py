"""Edges, and how alike two images are."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensormill import raw_ops
from tensormill.framework import dtypes
from tensormill.framework.exports import export
from tensormill.framework.graph import name_scope
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.image.colors import convert_image_dtype
from tensormill.ops import array, math
from tensormill.ops.reductions import reduce_mean, reduce_sum

_PIXELS = [-3, -2]
_SAMPLES = [-3, -2, -1]


def _differences(images: Tensor) -> tuple[Tensor, Tensor]:
    return images[..., 1:, :, :] - images[..., :-1, :, :], images[..., 1:, :] - images[..., :-1, :]


@export("image.image_gradients")
def image_gradients(image: Any) -> tuple[Tensor, Tensor]:
    image = convert_to_tensor(image, name="image")
    image.shape.assert_has_rank(4)
    down, across = _differences(image)
    return array.pad(down, [[0, 0], [0, 1], [0, 0], [0, 0]]), array.pad(across, [[0, 0], [0, 0], [0, 1], [0, 0]])


@export("image.total_variation")
def total_variation(images: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "total_variation", [images]):
        down, across = _differences(convert_to_tensor(images, name="images"))
        return reduce_sum(math.abs(down), _SAMPLES) + reduce_sum(math.abs(across), _SAMPLES)


def _filtered(images: Tensor, down: Sequence[float], across: Sequence[float]) -> Tensor:
    """A separable filter, without padding."""

    def taps(weights: Sequence[float]) -> list[tuple[float, slice]]:
        return [(float(w), slice(i, i + 1 - len(weights) or None)) for i, w in enumerate(weights) if w]

    images = math.add_n([weight * images[..., rows, :, :] for weight, rows in taps(down)])
    return math.add_n([weight * images[..., columns, :] for weight, columns in taps(across)])


@export("image.sobel_edges")
def sobel_edges(image: Any) -> Tensor:
    padded = array.pad(image, [[0, 0], [1, 1], [1, 1], [0, 0]], "REFLECT")
    return array.stack([_filtered(padded, [-1, 0, 1], [1, 2, 1]), _filtered(padded, [1, 2, 1], [-1, 0, 1])], -1)


def _as_floats(a: Any, b: Any, max_val: Any) -> list[Tensor]:
    a, b = convert_to_tensor(a), convert_to_tensor(b)
    return [convert_image_dtype(x, dtypes.float32) for x in (a, b, math.cast(max_val, a.dtype))]


@export("image.psnr")
def psnr(a: Any, b: Any, max_val: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "PSNR", [a, b]):
        a, b, peak = _as_floats(a, b, max_val)
        return (2 * math.log(peak) - math.log(reduce_mean(math.square(a - b), _SAMPLES))) * float(10 / np.log(10))


def _similarities(a: Tensor, b: Tensor, peak: Tensor, size: int, sigma: float, k1: float, k2: float) -> list[Tensor]:
    """For each channel, Wang et al.'s structural similarity, and its part for contrast and structure."""
    window = np.exp(-0.5 * ((np.arange(size) - (size - 1) / 2) / sigma) ** 2)
    weights = list(window / window.sum())
    mean_a, mean_b, products, squares = (_filtered(x, weights, weights) for x in (a, b, a * b, a * a + b * b))
    c1, c2 = math.square(k1 * peak), math.square(k2 * peak)
    twice_product, sum_of_squares = 2 * mean_a * mean_b, mean_a * mean_a + mean_b * mean_b
    structure = (2 * products - twice_product + c2) / (squares - sum_of_squares + c2)
    return [reduce_mean(x, _PIXELS) for x in ((twice_product + c1) / (sum_of_squares + c1) * structure, structure)]


@export("image.ssim")
def ssim(
    img1: Any,
    img2: Any,
    max_val: Any,
    filter_size: int = 11,
    filter_sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
) -> Tensor:
    with name_scope("SSIM", values=[img1, img2]):
        a, b, peak = _as_floats(img1, img2, max_val)
        return reduce_mean(_similarities(a, b, peak, filter_size, filter_sigma, k1, k2)[0], -1)


def _halved(images: Tensor) -> Tensor:
    shape = array.shape(images)
    batch = array.reshape(images, array.concat([[-1], shape[-3:]], 0))
    halved = raw_ops.AvgPool(batch, [1, 2, 2, 1], [1, 2, 2, 1], "SAME")
    return array.reshape(halved, array.concat([shape[:-3], array.shape(halved)[1:]], 0))


@export("image.ssim_multiscale")
def ssim_multiscale(
    img1: Any,
    img2: Any,
    max_val: Any,
    power_factors: Sequence[float] = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333),
    filter_size: int = 11,
    filter_sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
) -> Tensor:
    with name_scope("MS-SSIM", values=[img1, img2]):
        a, b, peak = _as_floats(img1, img2, max_val)
        product: Any = 1.0
        for scale, power in enumerate(power_factors, 1):
            whole, structure = _similarities(a, b, peak, filter_size, filter_sigma, k1, k2)
            product *= raw_ops.Relu(whole if scale == len(power_factors) else structure) ** power
            a, b = _halved(a), _halved(b)
        return reduce_mean(product, -1)
