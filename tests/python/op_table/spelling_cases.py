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
