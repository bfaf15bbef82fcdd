"""Resizing, cropping, colors and boxes."""

import itertools

import numpy as np

from op_table.case import Case, call, integers, uniform

BATCH = uniform(2, 5, 7, 3, low=0, high=1)
IMAGE = BATCH[0]
BYTES = integers(5, 7, 3, low=0, high=256, dtype=np.uint8)

CASES = []

for method, size in itertools.product(["bilinear", "bicubic", "nearest_neighbor"], [(11, 3), (1, 14)]):
    for options in {}, {"align_corners": True}, {"half_pixel_centers": True}:
        function = call(f"image.resize_{method}", size, **options)
        CASES.append(Case(f"{method} {size} {options}", function, BATCH, order=1, rtol=1e-4))

CASES += [
    Case("area", call("image.resize_area", (3, 9)), BATCH, order=0),
    Case("area shrinks far", call("image.resize_area", (2, 1), align_corners=True), uniform(1, 31, 17, 2), order=0),
    Case("resize bytes", call("image.resize_images", (9, 4)), BYTES, static=True),
    Case("resize an empty batch", call("image.resize_bilinear", (2, 2)), BATCH[:0], order=0),
    Case("resize to nothing", call("image.resize_bilinear", (0, 2)), BATCH, fails=True),
    Case("resize in proportion", call("image.resize", (9, 4), 1, preserve_aspect_ratio=True), BYTES, static=True),
    Case("resize with pad", call("image.resize_image_with_pad", 9, 6), IMAGE, static=True, order=1),
]

BOXES = np.array([[0.1, 0.2, 0.83, 0.9], [0.9, 0.71, 0.2, 0.1], [-0.3, 0.45, 0.6, 1.3]], np.float32)
for size, method in ((3, 4), "bilinear"), ((1, 2), "bilinear"), ((3, 4), "nearest"):
    function = call("image.crop_and_resize", [1, 0, 1], size, method, 0.5)
    CASES.append(Case(f"crop_and_resize {size} {method}", function, BATCH, BOXES, order=1, rtol=1e-4))
CASES.append(Case("crop of no image", call("image.crop_and_resize", [1, 2, 1], (2, 2)), BATCH, BOXES, fails=True))

for name, arguments in {
    "adjust_brightness": [0.2],
    "adjust_contrast": [1.7],
    "adjust_gamma": [0.7, 0.9],
    "adjust_hue": [-0.3],
    "adjust_saturation": [1.6],
    "central_crop": [0.5],
    "crop_to_bounding_box": [1, 2, 3, 4],
    "pad_to_bounding_box": [1, 2, 7, 9],
    "resize_image_with_crop_or_pad": [8, 4],
    "resize_with_crop_or_pad": [2, 10],
    "flip_left_right": [],
    "flip_up_down": [],
    "transpose_image": [],
    "rot90": [3],
    "rgb_to_grayscale": [],
    "per_image_standardization": [],
    "random_brightness": [0.3, 1],
    "random_contrast": [0.5, 1.5, 1],
    "random_hue": [0.3, 1],
    "random_saturation": [0.5, 1.5, 1],
    "random_flip_left_right": [2],
    "random_flip_up_down": [1],
    "random_crop": [[2, 3, 3], 1],
}.items():
    CASES.append(Case(name, call(f"image.{name}", *arguments), IMAGE, order=0, atol=1e-5, static=True))
for name in [
    "rgb_to_hsv",
    "hsv_to_rgb",
    "rgb_to_yiq",
    "yiq_to_rgb",
    "rgb_to_yuv",
    "yuv_to_rgb",
    "image_gradients",
    "sobel_edges",
]:
    atol = 3e-4 if name == "yiq_to_rgb" else 1e-5  # TensorFlow rounds that inverse matrix to four digits.
    CASES.append(Case(name, call(f"image.{name}"), BATCH, order=0, atol=atol, static=True))
for source, target in (BYTES, "float32"), (BYTES, "uint16"), (IMAGE, "uint8"), (BYTES.astype(np.int16) * 128, "uint8"):
    CASES.append(Case(f"{source.dtype} image to {target}", call("image.convert_image_dtype", target), source, order=0))

LARGE = uniform(2, 25, 27, 2, low=0, high=1)
NOISY = LARGE + uniform(*LARGE.shape, low=-0.2, high=0.2)
CORNERS = uniform(40, 2, low=0, high=1)
CANDIDATES, SCORES = np.concatenate([CORNERS, CORNERS + 0.4], 1), uniform(40, low=0, high=1)
CASES += [
    Case("gray pixels to hsv", call("image.rgb_to_hsv"), np.float32([[0, 0, 0], [1, 1, 1], [0.5, 0.5, 0]]), order=0),
    Case("grayscale_to_rgb", call("image.grayscale_to_rgb"), BATCH[..., :1], static=True),
    Case("crop_or_pad of unknown size", call("image.resize_with_crop_or_pad", 8, 4), IMAGE, order=0),
    Case("rot90 by a tensor", call("image.rot90"), IMAGE, np.int32(-3), order=0, static=True),
    Case("a box outside", call("image.crop_to_bounding_box", 3, 0, 3, 3), IMAGE, fails=True),
    Case("total_variation", call("image.total_variation"), BATCH, order=1, static=True),
    Case("psnr", call("image.psnr", 1.0), LARGE, NOISY, order=1, static=True),
    Case("ssim", call("image.ssim", 1.0), LARGE, NOISY, order=0, rtol=1e-4, static=True),
    Case("ms-ssim", call("image.ssim_multiscale", 1.0, (0.4, 0.6)), LARGE, NOISY, order=0, rtol=1e-4, static=True),
    Case("suppression", call("image.non_max_suppression", 9, 0.3, 0.2), CANDIDATES, SCORES, order=0),
    Case("suppression of nothing", call("image.non_max_suppression", 9), CANDIDATES[:0], SCORES[:0], order=0),
    Case(
        "padded suppression",
        call("image.non_max_suppression_padded", 30, 0.3, 0.2, True),
        CANDIDATES,
        SCORES,
        order=0,
        reference=lambda tf, boxes, scores: tf.raw_ops.NonMaxSuppressionV4(
            boxes=boxes,
            scores=scores,
            max_output_size=30,
            iou_threshold=0.3,
            score_threshold=0.2,
            pad_to_max_output_size=True,
        ),
    ),
    Case(
        "suppression by overlaps", call("image.non_max_suppression_overlaps", 9, 1.7), uniform(40, 40), SCORES, order=0
    ),
    Case(
        "draw boxes",
        call("image.draw_bounding_boxes"),
        LARGE[..., [0, 1, 0]],
        CANDIDATES[:24].reshape(2, 12, 4),
        order=0,
    ),
]

CLASS_BOXES, CLASS_SCORES = uniform(2, 20, 3, 4, low=-0.1, high=1.1), uniform(2, 20, 3, low=0, high=1)
CASES += [
    Case(
        f"combined suppression {name}",
        call("image.combined_non_max_suppression", *options),
        boxes,
        CLASS_SCORES,
        order=0,
    )
    for name, boxes, options in [
        ("of shared boxes", CLASS_BOXES[:, :, :1], (4, 9, 0.3)),
        ("with padding", CLASS_BOXES, (9, 30, 0.2, 0.6)),
        ("padded by class and unclipped", CLASS_BOXES, (3, 30, 0.2, 0.6, True, False)),
    ]
]
CASES += [
    Case(
        "combined suppression of the wrong classes",
        call("image.combined_non_max_suppression", 3, 3),
        CLASS_BOXES[:, :, :2],
        CLASS_SCORES,
        fails=True,
    )
]
CASES += [
    Case(
        f"glimpse with {centered=} and {normalized=}",
        lambda tf, x, offsets, flags=(centered, normalized): tf.image.extract_glimpse(x, [2, 3], offsets, *flags),
        BATCH,
        np.float32([[0.3, 0.45], [0.55, 0.5]]) * (1 if normalized else 4),
        order=0,
    )
    for centered, normalized in itertools.product([False, True], repeat=2)
]
