"""Bounding boxes, each [top, left, bottom, right]."""

from __future__ import annotations

from math import inf
from typing import Any

from tensormill import raw_ops
from tensormill.framework.exports import export
from tensormill.framework.tensor import Tensor
from tensormill.ops.random import get_seed

# RGBA: yellow, blue, red, lime, purple, olive, maroon, navy, aqua and fuchsia.
_COLORS = [
    [int(level) / 2 for level in rgb] + [1.0]
    for rgb in ["220", "002", "200", "020", "101", "110", "100", "001", "022", "202"]
]


@export("image.non_max_suppression")
def non_max_suppression(
    boxes: Any,
    scores: Any,
    max_output_size: Any,
    iou_threshold: Any = 0.5,
    score_threshold: Any = -inf,
    name: str | None = None,
) -> Tensor:
    return raw_ops.NonMaxSuppressionV3(boxes, scores, max_output_size, iou_threshold, score_threshold, name=name)


@export("image.non_max_suppression_padded")
def non_max_suppression_padded(
    boxes: Any,
    scores: Any,
    max_output_size: Any,
    iou_threshold: Any = 0.5,
    score_threshold: Any = -inf,
    pad_to_max_output_size: bool = False,
    name: str | None = None,
) -> Any:
    thresholds = iou_threshold, score_threshold
    return raw_ops.NonMaxSuppressionV4(boxes, scores, max_output_size, *thresholds, pad_to_max_output_size, name)


@export("image.non_max_suppression_overlaps")
def non_max_suppression_overlaps(
    overlaps: Any,
    scores: Any,
    max_output_size: Any,
    overlap_threshold: Any = 0.5,
    score_threshold: Any = -inf,
    name: str | None = None,
) -> Tensor:
    thresholds = overlap_threshold, score_threshold
    return raw_ops.NonMaxSuppressionWithOverlaps(overlaps, scores, max_output_size, *thresholds, name)


@export("image.combined_non_max_suppression")
def combined_non_max_suppression(
    boxes: Any,
    scores: Any,
    max_output_size_per_class: Any,
    max_total_size: Any,
    iou_threshold: Any = 0.5,
    score_threshold: Any = -inf,
    pad_per_class: bool = False,
    clip_boxes: bool = True,
    name: str | None = None,
) -> Any:
    """For each image, the best boxes of all classes, their scores and their classes, padded; and their number."""
    limits = max_output_size_per_class, max_total_size, iou_threshold, score_threshold
    return raw_ops.CombinedNonMaxSuppression(boxes, scores, *limits, pad_per_class, clip_boxes, name)


@export("image.draw_bounding_boxes")
def draw_bounding_boxes(images: Any, boxes: Any, name: str | None = None, colors: Any = None) -> Tensor:
    if colors is None:
        images = raw_ops.Identity(images)
        is_gray = images.shape.ndims == 4 and images.shape[3].value == 1
        colors = [[1.0]] if is_gray else _COLORS
    return raw_ops.DrawBoundingBoxesV2(images, boxes, colors, name)


@export("image.sample_distorted_bounding_box")
def sample_distorted_bounding_box(
    image_size: Any,
    bounding_boxes: Any,
    seed: int | None = None,
    seed2: int | None = None,
    min_object_covered: Any = 0.1,
    aspect_ratio_range: Any = None,
    area_range: Any = None,
    max_attempts: int | None = None,
    use_image_if_no_bounding_boxes: bool | None = None,
    name: str | None = None,
) -> Any:
    seeds = (seed, seed2) if seed2 else get_seed(seed)
    limits = aspect_ratio_range, area_range, max_attempts, use_image_if_no_bounding_boxes
    return raw_ops.SampleDistortedBoundingBoxV2(image_size, bounding_boxes, min_object_covered, *seeds, *limits, name)
