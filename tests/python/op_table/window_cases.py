"""Convolution and pooling."""

import itertools

import numpy as np

from op_table.case import Case, call, extremes, integers, normal, raw

CASES = []


def channels_first(function):
    """A reference for NCHW, which TensorFlow has only on a GPU."""
    return lambda tf, x, *rest: tf.transpose(function(tf, tf.transpose(x, [0, 2, 3, 1]), *rest), [0, 3, 1, 2])


def dilated_by_hand(stride, padding):
    """A reference for dilations of (2, 3), whose gradient TensorFlow lacks on a CPU: zeros go between 2x2 taps."""

    def function(tf, x, filter):
        spaced = tf.pad(tf.reshape(filter, [2, 1, 2, 1, 3, 4]), [[0, 0], [0, 1], [0, 0], [0, 2], [0, 0], [0, 0]])
        return tf.nn.conv2d(x, tf.reshape(spaced, [4, 6, 3, 4])[:3, :4], stride, padding)

    return function


def conv(name, images, filter, *args, dtype=np.float32, rtol=5e-5, **options):
    return Case(
        name, call("nn.conv2d", *args), normal(*images, dtype=dtype), normal(*filter, dtype=dtype), rtol=rtol, **options
    )


for (taps, stride), padding in itertools.product(
    [((3, 3), 1), ((2, 3), [2, 1]), ((1, 1), 2), ((5, 4), 3), ((7, 8), 1)], ["SAME", "VALID"]
):
    CASES.append(conv(f"conv {taps} by {stride} {padding}", (2, 7, 8, 3), (*taps, 3, 5), stride, padding))

PADS = [[0, 0], [2, 0], [1, 3], [0, 0]]
CASES += [
    conv("conv explicit padding", (2, 5, 6, 3), (3, 2, 3, 4), [1, 2], PADS),
    conv("conv wider than its input", (1, 2, 1, 2), (5, 5, 2, 3), 1, "SAME"),
    conv("conv many channels", (2, 6, 5, 19), (3, 3, 19, 35), 1, "SAME", order=1),
    conv("conv one channel", (3, 12, 12, 1), (5, 5, 1, 32), 1, "SAME", order=1),
    conv("conv float64", (2, 5, 6, 3), (3, 2, 3, 4), 2, "SAME", dtype=float, rtol=None),
    conv("conv float16", (1, 4, 4, 2), (2, 2, 2, 3), 1, "SAME", dtype=np.float16, rtol=2e-2, order=1),
    conv("conv empty batch", (0, 4, 4, 2), (2, 2, 2, 3), 1, "SAME", order=1),
    conv("conv channels first", (2, 3, 5, 6), (3, 2, 3, 4), [2, 1], "SAME", True, "NCHW",
         reference=channels_first(call("nn.conv2d", [2, 1], "SAME"))),
    conv("conv channels first, explicit", (2, 3, 5, 6), (3, 2, 3, 4), 1, [[0, 0], *PADS[:3]], True, "NCHW",
         reference=channels_first(call("nn.conv2d", 1, PADS)), order=1),
    conv("conv dilated", (2, 7, 8, 3), (2, 2, 3, 4), 1, "SAME", True, "NHWC", [2, 3], order=0),
    conv("conv dilated gradients", (2, 7, 8, 3), (2, 2, 3, 4), 2, "VALID", True, "NHWC", [2, 3],
         reference=dilated_by_hand(2, "VALID"), static=True),
    Case("conv integers", call("nn.conv2d", 1, "SAME"), integers(1, 4, 4, 2), integers(2, 2, 2, 3)),
    conv("conv channel mismatch", (1, 4, 4, 3), (2, 2, 2, 3), 1, "SAME", fails=True),
    conv("conv too wide", (1, 2, 4, 2), (4, 2, 2, 3), 1, "VALID", fails=True),
    conv("conv of rank 2", (4, 2), (2, 2, 2, 3), 1, "SAME", fails=True),
    conv("conv empty filter", (1, 4, 4, 2), (0, 2, 2, 3), 1, "SAME", fails=True),
    conv("conv zero stride", (1, 4, 4, 2), (2, 2, 2, 3), 0, "SAME", fails=True),
    conv("conv three strides", (1, 4, 4, 2), (2, 2, 2, 3), [1, 1, 1], "SAME", fails=True),
    conv("conv stride over the batch", (2, 4, 4, 2), (2, 2, 2, 3), [2, 1, 1, 1], "SAME", fails="InvalidArgumentError"),
    conv("conv unknown padding", (1, 4, 4, 2), (2, 2, 2, 3), 1, "FULL", fails=True),
    conv("conv negative padding", (1, 4, 4, 2), (2, 2, 2, 3), 1, [[0, 0], [-1, 0], [0, 0], [0, 0]], fails=True),
]  # fmt: skip

TRANSPOSED = call("nn.conv2d_transpose", strides=2)
FILTER_GRADIENT = call("nn.conv2d_backprop_filter", [1, 1, 1, 1], "VALID")
CASES += [
    Case(
        "conv2d_transpose",
        call("nn.conv2d_transpose", [2, 7, 8, 5], 2),
        normal(2, 4, 4, 3),
        normal(3, 3, 5, 3),
        rtol=5e-5,
    ),
    Case("conv2d_transpose fed shape", TRANSPOSED, normal(1, 2, 2, 3), normal(2, 2, 1, 3), np.int32([1, 4, 3, 1])),
    Case(
        "conv2d_transpose wrong shape",
        TRANSPOSED,
        normal(1, 2, 2, 3),
        normal(2, 2, 1, 3),
        np.int32([1, 5, 4, 1]),
        fails=True,
    ),
    Case(
        "conv2d_transpose negative shape",
        TRANSPOSED,
        normal(1, 2, 2, 3),
        normal(2, 2, 1, 3),
        np.int32([-1, 4, 4, 1]),
        fails=True,
    ),
    Case("filter gradient", FILTER_GRADIENT, normal(2, 4, 4, 3), np.int32([2, 3, 3, 5]), normal(2, 3, 2, 5)),
    Case(
        "filter gradient mismatch",
        FILTER_GRADIENT,
        normal(2, 4, 4, 3),
        np.int32([2, 2, 3, 5]),
        normal(2, 3, 2, 5),
        fails=True,
    ),
]

# Windows that tile, leave gaps, overlap, and are too large to unroll.
POOLS = [(2, 2), (1, 2), ([3, 2], [3, 1]), (3, 2), (5, 5), ([5, 4], 2), ([7, 8], 1)]

for name in "max_pool", "avg_pool":
    pool = f"nn.{name}"
    for (size, stride), padding in itertools.product(POOLS, ["SAME", "VALID"]):
        CASES.append(
            Case(f"{name} {size} by {stride} {padding}", call(pool, size, stride, padding), normal(2, 7, 8, 3))
        )
    f = call(pool, 2, 2, "SAME")
    CASES += [
        Case(f"{name} exact tiles", f, normal(3, 4, 6, 19)),
        Case(f"{name} float64", f, normal(1, 3, 3, 1, dtype=float)),
        Case(f"{name} float16", f, normal(1, 3, 3, 2, dtype=np.float16), order=1),
        Case(f"{name} empty batch", f, normal(0, 4, 4, 2), order=0),
        Case(f"{name} wider than its input", call(pool, 9, 1, "SAME"), normal(1, 2, 3, 2)),
        Case(f"{name} absurdly wide", call(pool, 10**9, 1, "SAME"), normal(1, 2, 3, 2), order=1,
             reference=call(pool, 5, 1, "SAME")),
        Case(f"{name} of no pixel", f, normal(2, 0, 4, 2), order=0),
        Case(f"{name} channels first", call(pool, [3, 2], [2, 1], "SAME", "NCHW"), normal(2, 3, 5, 6),
             reference=channels_first(call(pool, [3, 2], [2, 1], "SAME"))),
        Case(f"{name} of rank 2", f, normal(4, 4), fails=True, static=True),
        Case(f"{name} too wide", call(pool, 6, 1, "VALID"), normal(1, 4, 4, 2), fails=True),
        Case(f"{name} zero stride", call(pool, 2, 0, "VALID"), normal(1, 4, 4, 2), fails=True),
        Case(f"{name} empty window", call(pool, 0, 1, "VALID"), normal(1, 4, 4, 2), fails="InvalidArgumentError"),
    ]  # fmt: skip

TIED = integers(2, 7, 8, 3, low=-2, high=0).astype(np.float32)
for size, stride in (2, 2), (3, 2), (5, 1):
    CASES.append(Case(f"max_pool ties {size} by {stride}", call("nn.max_pool", size, stride, "SAME"), TIED))

WINDOW = {"ksize": [1, 2, 2, 1], "strides": [1, 2, 2, 1], "padding": "VALID"}
MAX_GRAD = raw("MaxPoolGrad", "orig_input", "orig_output", "grad", **WINDOW)
MAX_GRAD_GRAD = raw("MaxPoolGradGrad", "orig_input", "orig_output", "grad", **WINDOW)
AVG_GRAD = raw("AvgPoolGrad", "orig_input_shape", "grad", **WINDOW)
IMAGES = normal(1, 4, 4, 2)
POOLED = IMAGES.reshape(1, 2, 2, 2, 2, 2).max((2, 4))


def with_gradient(pool):
    return lambda tf, x: (pool(tf, x), tf.gradients(pool(tf, x), x)[0])


def column(*values):
    return np.float32(values).reshape(1, -1, 1, 1)


CASES += [
    Case("max_pool int32", call("nn.max_pool", 3, 2, "SAME"), extremes(np.int32).reshape(1, -1, 1, 1)),
    Case("max_pool uint8", call("nn.max_pool", 3, 2, "SAME"), integers(1, 5, 5, 2, low=0, dtype=np.uint8)),
    Case(
        "max_pool's padding never wins",
        with_gradient(call("nn.max_pool", 3, 1, "SAME")),
        column(-np.inf),
        expected=(column(-np.inf), column(1)),
    ),
    # TensorFlow's gradient divides by five rows where its mean divides by four.
    Case(
        "avg_pool's gradient past both ends",
        with_gradient(call("nn.avg_pool", [6, 1], [3, 1], "SAME")),
        column(1, 2, 3, 4, 5),
        expected=(column(2.5, 3.5), column(0.25, 0.5, 0.5, 0.5, 0.25)),
    ),
    Case("MaxPoolGrad mismatch", MAX_GRAD, IMAGES, POOLED, normal(1, 2, 1, 2), fails=True),
    Case("MaxPoolGradGrad", MAX_GRAD_GRAD, IMAGES, POOLED, normal(1, 4, 4, 2, seed=1), order=1),
    Case("MaxPoolGradGrad mismatch", MAX_GRAD_GRAD, IMAGES, POOLED, POOLED, fails=True),
    Case("AvgPoolGrad", AVG_GRAD, np.int32([1, 5, 4, 2]), POOLED),
    Case("AvgPoolGrad mismatch", AVG_GRAD, np.int32([1, 6, 4, 2]), POOLED, fails="InvalidArgumentError"),
]
