"""Ops that only stored graphs hold: older and newer spellings of others, and what TensorFlow's own libraries build."""

import numpy as np

from op_table.case import Case, booleans, extremes, integers, normal, raw, strings, uniform
from op_table.image_cases import CANDIDATES, SCORES

i32, i64, f32 = np.int32, np.int64, np.float32
BAD = "InvalidArgumentError"


def listed(op, name, **others):
    """Passes all the tensors as one list."""
    return lambda tf, *tensors: getattr(tf.raw_ops, op)(**{name: list(tensors)}, **others)


def packed_bits(x, threshold):
    expected = np.packbits(x > threshold, -1)
    return Case(f"bitpack {x.dtype}", raw("CompareAndBitpack", "input", "threshold"), x, threshold, expected=expected)


def suppression(version, **others):
    return raw(f"NonMaxSuppression{version}", "boxes", "scores", max_output_size=25, **others)


def soft_suppression(sigma, **others):
    return suppression("V5", iou_threshold=0.4, score_threshold=0.2, soft_nms_sigma=sigma, **others)


def quantile_buckets(tf, values, boundaries):
    return tf.raw_ops.BoostedTreesBucketize(float_values=[values], bucket_boundaries=[boundaries])


def offsets(tf, a, b):
    return tf.raw_ops.ConcatOffset(concat_dim=1, shape=[a, b])


STITCH = listed("ParallelDynamicStitch", "data", indices=[[2, 0], [1]])
CASES = [
    Case("AccumulateNV2", listed("AccumulateNV2", "inputs", shape=[2, 3]), normal(2, 3), uniform(2, 3)),
    Case("DeepCopy", raw("DeepCopy", "x"), strings(3)),
    Case("Concat", listed("Concat", "values", concat_dim=-1), normal(2, 3), normal(2, 1)),
    Case("ConcatOffset of int64", offsets, i64([2, 3]), i64([2, 5])),
    Case(
        "ParallelConcat",
        listed("ParallelConcat", "values", shape=[2, 3]),
        integers(1, 3),
        integers(1, 3, seed=1),
        static=True,
    ),
    Case("ParallelConcat of two rows", listed("ParallelConcat", "values", shape=[2, 3]), integers(2, 3), fails=BAD),
    Case("ParallelDynamicStitch", STITCH, normal(2, 3), normal(1, 3), order=1),
    Case("Mod", raw("Mod", "x", "y"), integers(9), i32(-4)),
    Case("Xlog1py", raw("Xlog1py", "x", "y"), f32([[0], [1.5]]), uniform(3)),
    Case("CheckNumericsV2", raw("CheckNumericsV2", "tensor", message="m"), normal(3)),
    packed_bits(normal(2, 16, dtype=np.float16), np.float16(0.2)),
    packed_bits(booleans(8), np.False_),
    Case("bitpack of a part", raw("CompareAndBitpack", "input", "threshold"), normal(9), f32(0), fails=BAD),
    Case("PopulationCount", raw("PopulationCount", "x"), extremes(np.int64)),
    Case("PopulationCount of bytes", raw("PopulationCount", "x"), extremes(np.int8)),
    Case("NthElement", raw("NthElement", "input", "n"), f32(integers(2, 3, 9)), i32(2), order=1),
    Case("NthElement reversed", raw("NthElement", "input", n=1, reverse=True), integers(7)),
    Case("NthElement outside", raw("NthElement", "input", "n"), normal(2, 3), i32(3), fails=True),
    Case("TopKV2 of int64", raw("TopKV2", "input", "k", index_type=i64), normal(2, 5), i64(2), order=0),
    Case("TopK", raw("TopK", "input", k=2), normal(2, 5), reference=raw("TopKV2", "input", k=2)),
    Case("Bucketize", raw("Bucketize", "input", boundaries=[-1, 0, 0.5, 20]), extremes().reshape(5, 5), order=0),
    Case("Bucketize integers", raw("Bucketize", "input", boundaries=[-1.5, 2]), integers(9)),
    Case("Bucketize unsorted", raw("Bucketize", "input", boundaries=[1, 0]), normal(2), fails=True),
    Case("quantile buckets", quantile_buckets, f32([-1, 0, 0.5, 1, 3]), f32([0, 1, 2]), expected=i32([0, 0, 1, 1, 2])),
    Case("suppression 1", suppression("", iou_threshold=0.3), CANDIDATES, SCORES, order=0),
    Case("suppression 2", suppression("V2", iou_threshold=0.3), CANDIDATES, SCORES - 1, order=0),
    Case("suppression 5", soft_suppression(0.0, pad_to_max_output_size=True), CANDIDATES, SCORES, order=0),
    Case("soft suppression", soft_suppression(0.3), CANDIDATES, SCORES, order=0),
]


def grouped(op, strides):
    return lambda tf, x, w: getattr(tf.raw_ops, op)(input=x, filter=w, strides=strides, padding="SAME")


def group_by_group(op, filter_shape, strides):
    """TensorFlow cannot differentiate a grouped convolution on the CPU."""

    def function(tf, x, w):
        groups = x.shape.as_list()[-1] // filter_shape[-2]
        pairs = zip(tf.split(x, groups, -1), tf.split(w, groups, -1), strict=True)
        return tf.concat([grouped(op, strides)(tf, *pair) for pair in pairs], -1)

    return function


def grouped_case(op, shape, filter_shape, strides):
    inputs = normal(*shape), normal(*filter_shape)
    name = f"{op} in groups of {filter_shape[-2]}"
    return Case(
        name, grouped(op, strides), *inputs, order=1, reference=group_by_group(op, filter_shape, strides), static=True
    )


def batch_norm(**options):
    function = raw("FusedBatchNormV3", "x", "scale", "offset", "mean", "variance", **options)
    return lambda *args: function(*args)[:3]


def global_norm(scales):
    names = "t", "gamma", "beta", "m", "v"
    return raw("BatchNormWithGlobalNormalization", *names, variance_epsilon=0.1, scale_after_normalization=scales)


def plain_norm(tf, x, scale, offset, mean, variance):
    return tf.nn.batch_normalization(x, mean, variance, offset, scale, 0.1)


CHANNELS = [uniform(3, seed=seed) for seed in range(4)]
POOL = {"ksize": [1, 3, 2, 1], "strides": [1, 2, 1, 1]}
EXPLICIT = {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 2, 1, 0, 1, 0, 0]}
CASES += [
    grouped_case("Conv2D", (2, 5, 4, 6), (3, 2, 2, 6), [1, 2, 1, 1]),
    grouped_case("Conv2D", (2, 5, 4, 3), (3, 3, 1, 6), [1, 1, 1, 1]),
    grouped_case("Conv3D", (1, 3, 3, 3, 4), (2, 2, 2, 2, 2), [1, 1, 1, 1, 1]),
    Case("uneven groups", grouped("Conv2D", [1, 1, 1, 1]), normal(1, 3, 3, 4), normal(1, 1, 2, 3), fails=BAD),
    Case("running moments", batch_norm(exponential_avg_factor=0.1), normal(2, 4, 5, 3), *CHANNELS, order=0),
    Case("volumes", batch_norm(data_format="NDHWC"), normal(2, 2, 4, 5, 3), *CHANNELS, order=1, rtol=1e-4),
    Case("volumes, channels first", batch_norm(data_format="NCDHW"), normal(2, 3, 4, 5, 2), *CHANNELS, order=0),
    Case(
        "global normalization",
        global_norm(True),
        normal(2, 4, 5, 3),
        *CHANNELS,
        order=1,
        reference=plain_norm,
        static=True,
    ),
    Case("MaxPoolV2", raw("MaxPoolV2", "input", padding="SAME", **POOL), normal(2, 5, 4, 3)),
    Case(
        "MaxPoolV2 fed", raw("MaxPoolV2", "input", *POOL, padding="VALID"), normal(2, 5, 4, 3), *map(i32, POOL.values())
    ),
    Case("MaxPool padded", raw("MaxPool", "input", **POOL, **EXPLICIT), normal(2, 5, 4, 3), order=1),
]


def add_through_reference(tf, x):
    reference = tf.Variable(x, use_resource=False).op.outputs[0]
    return tf.raw_ops.AssignAdd(ref=tf.raw_ops.RefIdentity(input=reference), value=x)


def in_copy(op):
    """TensorFlow would change the fed array."""
    return lambda tf, x, v: raw(op, "x", "v", i=[2, 0])(tf, x * 2, v)


SEGMENTS = i32([3, 0, 3, 1]), i64([0, 0, 0, 2])
SUBSCRIPT = {"begin": [1, 0], "end": [3, 0], "strides": [1, -2], "end_mask": 2, "begin_mask": 2}
BORDERS = [[1, 0], [0, 2]]
CASES += [
    Case(
        "int64 segments", raw("SparseSegmentMean", "data", "indices", "segment_ids"), normal(4, 2), *SEGMENTS, order=1
    ),
    *(
        Case(op, raw(op, "grad", "indices", "segment_ids", output_dim0=5), normal(3, 2), *SEGMENTS, order=0)
        for op in ("SparseSegmentSumGrad", "SparseSegmentMeanGrad", "SparseSegmentSqrtNGrad")
    ),
    *(
        Case(op, raw(op, "tensor", "updates", indices=[[2], [0], [2]]), normal(4, 3), normal(3, 3), order=1)
        for op in ("TensorScatterMin", "TensorScatterMax")
    ),
    *(Case(op, in_copy(op), integers(4, 3), integers(2, 3)) for op in ("InplaceUpdate", "InplaceAdd", "InplaceSub")),
    Case(
        "slice update", raw("TensorStridedSliceUpdate", "input", "value", **SUBSCRIPT), normal(4, 5), normal(3), order=1
    ),
    Case("RefIdentity", add_through_reference, integers(3), static=True),
    Case(
        "SparseFillEmptyRowsGrad",
        raw("SparseFillEmptyRowsGrad", "reverse_index_map", "grad_values"),
        i64([3, 0]),
        normal(5),
        order=0,
    ),
    Case("Reverse", raw("Reverse", "tensor", dims=[False, True]), normal(2, 3)),
    Case("Empty", raw("Empty", "shape", dtype=f32, init=True), i32([2, 3])),
    Case("SpaceToBatch", raw("SpaceToBatch", "input", paddings=BORDERS, block_size=2), normal(2, 3, 4, 2), order=1),
    Case("BatchToSpace", raw("BatchToSpace", "input", crops=BORDERS, block_size=2), normal(8, 2, 3, 2), order=1),
    Case("Ndtri", raw("Ndtri", "x"), f32([1e-6, 0.2, 0.5, 0.9])),
    Case("Erfinv", raw("Erfinv", "x"), f32([-0.9, -0.2, 0.01, 0.7]), rtol=1e-4),
    Case("Erfinv near 0", raw("Erfinv", "x"), np.float64(1e-30), expected=np.sqrt(np.pi) / 2e30),
    Case("ApproximateEqual", raw("ApproximateEqual", "x", "y", tolerance=1.0), normal(9), normal(9, seed=1), order=0),
    Case("as_string of uint64", raw("AsString", "input"), extremes(np.uint64)),
    Case("as_string of strings", raw("AsString", "input", width=3), strings(3)),
    Case(
        "join segments",
        raw("UnsortedSegmentJoin", "inputs", "segment_ids", num_segments=5, separator="-"),
        strings(4, 2),
        SEGMENTS[0],
    ),
    Case(
        "join outside",
        raw("UnsortedSegmentJoin", "inputs", "segment_ids", num_segments=3),
        strings(4),
        SEGMENTS[0],
        fails=True,
    ),
    Case(
        "SparseCrossV2",
        listed("SparseCrossV2", "dense_inputs", indices=[], values=[], shapes=[], sep="+"),
        strings(2, 2),
        i64([[1], [2]]),
    ),
]

for version, k, align in [
    ("V2", [-1, 2], {}),
    ("V3", [-2, 1], {}),
    ("V3", [1, 2], {"align": "LEFT_RIGHT"}),
    ("V3", -1, {}),
]:
    band = normal(2, *([k[1] - k[0] + 1] if k != -1 else []), 2 if k == -1 else 3)
    matrices = normal(2, 3, 4)
    name = f"{version} {k}"
    order = int(version == "V3")  # TensorFlow's gradients of the second versions mistake their alignment.
    CASES += [
        Case(
            f"band {name}",
            raw(f"MatrixDiagPart{version}", "input", k=k, padding_value=9.0, **align),
            matrices,
            order=order,
            static=True,
        ),
        Case(
            f"set band {name}",
            raw(f"MatrixSetDiag{version}", "input", "diagonal", k=k, **align),
            matrices,
            band,
            order=order,
            static=True,
        ),
        Case(
            f"from band {name}",
            raw(f"MatrixDiag{version}", "diagonal", k=k, num_rows=-1, num_cols=-1, padding_value=9.0, **align),
            band,
            order=order,
            static=True,
        ),
    ]

CASES += [
    Case("wide band", raw("MatrixDiagV3", "diagonal", k=0, num_rows=-1, num_cols=5, padding_value=7), integers(3)),
    Case(
        "narrow band",
        raw("MatrixDiagV3", "diagonal", k=0, num_rows=2, num_cols=5, padding_value=0),
        integers(3),
        fails=BAD,
    ),
    Case("band outside", raw("MatrixDiagPartV3", "input", k=[0, 4], padding_value=0), integers(3, 4), fails=True),
]

for kernel in "lanczos1", "lanczos3", "lanczos5", "gaussian", "box", "triangle", "keyscubic", "mitchellcubic":
    options = {"size": [4, 13], "scale": [0.45, 2.0], "translation": [0.3, -1.5], "antialias": kernel != "lanczos5"}
    function = raw("ScaleAndTranslate", "images", kernel_type=kernel, **options)
    CASES.append(Case(kernel, function, normal(2, 9, 6, 2), order=int(kernel == "lanczos3"), static=True, rtol=1e-4))
