"""The convolutions and poolings other than the plain 2-D ones, and normalisation."""

import numpy as np

from op_table.case import Case, call, integers, normal, raw, uniform
from op_table.window_cases import channels_first


def conv(name, function, images, filter, **options):
    return Case(name, function, normal(*images), normal(*filter), **{"rtol": 5e-5, "order": 1, **options})


def volumes_first(function):
    return lambda tf, x, *rest: tf.transpose(function(tf, tf.transpose(x, [0, 2, 3, 4, 1]), *rest), [0, 4, 1, 2, 3])


def depthwise(stride, padding, **options):
    return call("nn.depthwise_conv2d", [1, stride, stride, 1], padding, **options)


def batch_norm(op="FusedBatchNorm", **options):
    """Only y is differentiated, since TensorFlow drops the gradients of the moments."""

    def function(tf, x, scale, offset):
        moments = {"mean": uniform(3), "variance": uniform(3, seed=1)}
        if options.get("is_training", True):
            moments = dict.fromkeys(moments, np.float32([]))
        return getattr(tf.raw_ops, op)(x=x, scale=scale, offset=offset, **moments, **options)[0]

    return function


def far_from_zero(tf, x):
    return tf.nn.fused_batch_norm(x, [1.0], [0.0], epsilon=0.75)


def dilated_mean(tf, x):
    return tf.nn.with_space_to_batch(x, [2, 3], "SAME", lambda y, _, p: tf.nn.avg_pool(y, 2, 1, p), [2, 2])


IMAGES, VOLUMES = normal(2, 5, 6, 3), normal(2, 4, 5, 3, 2)
AFFINE = uniform(3), normal(3)
ONES = [1, 1, 1, 1]
CASES = [
    conv("filter as wide as the input", call("nn.conv2d", ONES, "VALID"), (2, 7, 6, 1), (3, 6, 1, 5), order=2),
    conv("filter as wide, strided", call("nn.conv2d", [1, 2, 4, 1], "SAME"), (2, 7, 4, 2), (3, 4, 2, 5)),
    conv("filter as wide, padded", call("nn.conv2d", ONES, "SAME"), (2, 5, 3, 2), (2, 3, 2, 5)),
    conv("filter as tall as the input", call("nn.conv2d", ONES, "VALID"), (2, 4, 6, 2), (4, 3, 2, 5)),
    conv("filter as large as the input", call("nn.conv2d", ONES, "VALID"), (3, 4, 6, 2), (4, 6, 2, 5)),
    conv("depthwise", depthwise(1, "SAME"), (2, 5, 6, 19), (3, 3, 19, 1)),
    conv("depthwise strided, multiplied", depthwise(2, "SAME"), (2, 7, 6, 3), (3, 2, 3, 2), order=2),
    conv("depthwise with inputs left over", depthwise(3, "VALID"), (1, 7, 6, 2), (2, 2, 2, 1)),
    conv("depthwise too large to unroll", depthwise(1, "SAME"), (1, 7, 6, 2), (8, 7, 2, 2)),
    conv("depthwise padded past its reach", depthwise(1, [[0, 0], [3, 0], [0, 2], [0, 0]]), (1, 3, 3, 2), (2, 2, 2, 1)),
    conv("depthwise dilated", depthwise(1, "SAME", rate=[2, 3]), (1, 7, 6, 2), (2, 2, 2, 1), static=True),
    conv("depthwise channels first", depthwise(1, "SAME", data_format="NCHW"), (1, 2, 4, 3), (2, 2, 2, 2),
         reference=channels_first(depthwise(1, "SAME")), static=True),
    conv("depthwise channel mismatch", depthwise(1, "SAME"), (1, 4, 4, 3), (2, 2, 2, 1), fails=True),
    conv("depthwise input gradient",
         lambda tf, y, w: tf.nn.depthwise_conv2d_backprop_input([1, 3, 3, 2], w, y, ONES, "VALID"),
         (1, 2, 2, 2), (2, 2, 2, 1), order=0),
    conv("depthwise filter gradient",
         lambda tf, x, y: tf.nn.depthwise_conv2d_backprop_filter(x, [2, 2, 2, 1], y, ONES, "VALID"),
         (1, 3, 3, 2), (1, 2, 2, 2), order=0),
    Case("separable", call("nn.separable_conv2d", ONES, "SAME"), IMAGES, normal(2, 2, 3, 2), normal(1, 1, 6, 4),
         order=0),
    conv("atrous", call("nn.atrous_conv2d", 2, "SAME"), (1, 7, 6, 2), (3, 2, 2, 3), static=True),
    conv("atrous transposed", call("nn.atrous_conv2d_transpose", [1, 5, 6, 2], 2, "SAME"), (1, 5, 6, 3), (3, 3, 2, 3),
         static=True),
    conv("conv1d", call("nn.conv1d", 2, "SAME"), (2, 7, 3), (3, 3, 4)),
    conv("conv1d channels first", call("nn.conv1d", 2, "VALID", data_format="NCW"), (2, 3, 7), (3, 3, 4), order=0,
         reference=lambda tf, x, w: tf.transpose(tf.nn.conv1d(tf.transpose(x, [0, 2, 1]), w, 2, "VALID"), [0, 2, 1])),
    conv("conv1d_transpose", call("nn.conv1d_transpose", [2, 7, 3], 2), (2, 4, 4), (3, 3, 4), order=0),
    conv("conv_transpose", call("nn.conv_transpose", [2, 7, 3], 2), (2, 4, 4), (3, 3, 4), order=0, static=True),
    conv("convolution dilated", call("nn.convolution", "VALID", dilation_rate=[2]), (2, 7, 3), (3, 3, 4), static=True),
    conv("convolution dilated volumes", call("nn.convolution", "SAME", dilation_rate=[2, 1, 2]), VOLUMES.shape,
         (2, 2, 2, 2, 3), static=True),
    conv("convolution dilated and strided", call("nn.convolution", "VALID", [2], [2]), (2, 7, 3), (3, 3, 4),
         static=True, fails=True),
    conv("conv3d", call("nn.conv3d", [1, 2, 1, 2, 1], "SAME"), VOLUMES.shape, (3, 2, 2, 2, 3), order=2),
    conv("conv3d channels first", call("nn.conv3d", [1] * 5, "VALID", "NCDHW"), (1, 2, 3, 4, 3), (2, 2, 2, 2, 3),
         reference=volumes_first(call("nn.conv3d", [1] * 5, "VALID")), static=True),
    conv("conv3d of images", call("nn.conv3d", [1] * 5, "VALID"), IMAGES.shape, (2, 2, 2, 3, 3), fails=True),
    conv("conv3d_transpose", call("nn.conv3d_transpose", [1, 4, 3, 4, 2], 2), (1, 2, 2, 2, 3), (2, 2, 2, 2, 3)),
    conv("conv3d filter gradient", lambda tf, x, y: tf.nn.conv3d_backprop_filter(x, [2] * 5, y, [1] * 5, "VALID"),
         VOLUMES.shape, (2, 3, 4, 2, 2), order=0),
]  # fmt: skip

for kind in "max", "avg":
    CASES += [
        Case(f"{kind}_pool1d", call(f"nn.{kind}_pool1d", 3, 2, "SAME"), normal(2, 7, 3), order=0),
        Case(f"{kind}_pool3d", call(f"nn.{kind}_pool3d", [2, 3, 2], [2, 2, 1], "SAME"), VOLUMES),
        Case(f"{kind}_pool_v2", call(f"nn.{kind}_pool_v2", 3, 1, "VALID"), VOLUMES, order=1, static=True),
        Case(f"pool {kind}", call("nn.pool", [2, 2], kind.upper(), "SAME", strides=[2, 1]), IMAGES, order=0),
    ]

CASES += [
    Case("max_pool2d", call("nn.max_pool2d", 2, 2, "SAME"), IMAGES, order=0, static=True),
    Case("pool dilated", call("nn.pool", [2], "MAX", "VALID", [3]), normal(2, 8, 3), order=0),
    Case("with_space_to_batch", dilated_mean, IMAGES, order=0),
    Case("argmax", call("nn.max_pool_with_argmax", [1, 3, 3, 1], [1, 2, 2, 1], "SAME"), IMAGES, order=1),
    Case("argmax in the batch",
         call("nn.max_pool_with_argmax", [1, 2, 2, 1], ONES, "VALID", include_batch_in_index=True),
         IMAGES, order=1),
    Case("argmax gathered",
         raw("MaxPoolGradGradWithArgmax", "input", "grad", "argmax", ksize=ONES, strides=ONES, padding="VALID"),
         normal(2, 1, 2, 1), np.float32([1, 2, 3, 4]).reshape(2, 1, 2, 1), np.int64([1, 0, 1, 1]).reshape(2, 1, 2, 1),
         expected=np.float32([2, 1, 4, 4]).reshape(2, 1, 2, 1)),
    Case("argmax out of range",
         raw("MaxPoolGradWithArgmax", "input", "grad", "argmax", ksize=ONES, strides=ONES, padding="VALID"),
         IMAGES, IMAGES, np.full(IMAGES.shape, 90), fails="InvalidArgumentError"),
    conv("dilation", call("nn.dilation2d", [1, 2, 1, 1], [1, 1, 2, 1], "SAME"), IMAGES.shape, (3, 2, 3)),
    conv("erosion", call("nn.erosion2d", ONES, ONES, "VALID"), IMAGES.shape, (4, 5, 3)),
    Case("image patches", call("extract_image_patches", [1, 2, 3, 1], [1, 2, 1, 1], [1, 2, 1, 1], "SAME"), IMAGES,
         order=1, static=True),
    Case("integer patches", call("image.extract_patches", [1, 2, 2, 1], ONES, ONES, "VALID"), integers(1, 3, 3, 2)),
    Case("volume patches", call("extract_volume_patches", [1, 2, 2, 3, 1], [1, 1, 2, 1, 1], "SAME"), VOLUMES,
         order=1, static=True),
    Case("batch norm", batch_norm(), IMAGES, *AFFINE, rtol=2e-4),
    Case("batch norm frozen", batch_norm("FusedBatchNormV2", is_training=False), IMAGES, *AFFINE, rtol=5e-5),
    Case("batch norm channels first", batch_norm("FusedBatchNormV3", data_format="NCHW"), normal(2, 3, 4, 5), *AFFINE,
         reference=channels_first(batch_norm()), rtol=2e-4, static=True),
    Case("batch norm float16", batch_norm("FusedBatchNormV2"), IMAGES.astype(np.float16), *AFFINE, order=1, rtol=1e-2),
    Case("batch norm moments", call("nn.fused_batch_norm"), IMAGES, *AFFINE, order=0),
    Case("batch norm far from zero", far_from_zero, np.float32([1e6, 1e6 + 1]).reshape(2, 1, 1, 1),
         expected=(np.float32([-0.5, 0.5]).reshape(2, 1, 1, 1), np.float32([1e6 + 0.5]), np.float32([0.5]))),
    Case("batch norm empty batch", batch_norm(), IMAGES[:0], *AFFINE, order=1, static=True),
    Case("batch norm mismatch", batch_norm(), IMAGES, uniform(2), normal(2), fails=True),
    Case("global normalization", call("nn.batch_norm_with_global_normalization", 1e-3, True), IMAGES, normal(3, seed=1),
         uniform(3, seed=1), *AFFINE, order=0, static=True),
    Case("lrn", call("nn.lrn", 2, 2.0, 0.3, 0.75), normal(2, 2, 3, 7), order=1),
    Case("lrn wide", call("nn.lrn", 9, 1.0, 0.5, 0.6), normal(1, 2, 2, 23), order=1),
    Case("lrn defaults", call("nn.local_response_normalization"), IMAGES, order=0),
    Case("weighted moments", lambda tf, x, w: tf.nn.weighted_moments(x, [0, 1], w), IMAGES, uniform(5, 1, 1), order=1),
    Case("sufficient statistics",
         lambda tf, x: tf.nn.normalize_moments(*tf.nn.sufficient_statistics(x, [0, 2], 0.5)), IMAGES, order=0),
]  # fmt: skip
