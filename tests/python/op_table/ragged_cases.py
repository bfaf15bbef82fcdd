"""Ragged tensors, as flat values and row splits, and the ops that count their values."""

import numpy as np

from op_table.case import Case, integers, normal, raw, strings
from op_table.text_cases import EXAMPLES, flat, sequence, texts

i32, i64, f32 = np.int32, np.int64, np.float32
BAD = "InvalidArgumentError"
OUTER, INNER = i64([0, 2, 2, 5]), i64([0, 1, 4, 4, 6, 7])
RANGE = raw("RaggedRange", "starts", "limits", "deltas")


def gather(rank):
    def function(tf, values, indices, *splits):
        return tf.raw_ops.RaggedGather(
            params_nested_splits=splits, params_dense_values=values, indices=indices, OUTPUT_RAGGED_RANK=rank
        )

    return flat(function)


def to_tensor(shape, *kinds):
    def function(tf, values, filler, *partitions):
        return tf.raw_ops.RaggedTensorToTensor(
            shape=i64(shape),
            values=values,
            default_value=filler,
            row_partition_tensors=partitions,
            row_partition_types=kinds or ["ROW_SPLITS"] * len(partitions),
        )

    return function


def to_sparse(tf, values, *splits):
    return tf.raw_ops.RaggedTensorToSparse(rt_nested_splits=splits, rt_dense_values=values)


def through_variant(is_batched, order=None):
    def function(tf, values, *splits):
        encoded = tf.raw_ops.RaggedTensorToVariant(
            rt_nested_splits=splits, rt_dense_values=values, batched_input=is_batched
        )
        rank = len(splits) - is_batched
        return tf.raw_ops.RaggedTensorFromVariant(
            encoded_ragged=encoded if order is None else tf.gather(encoded, order),
            input_ragged_rank=rank,
            output_ragged_rank=len(splits) if order is None else rank + np.ndim(order),
            Tvalues=values.dtype,
        )

    return flat(function)


def ngrams(widths, padding, preserves):
    options = {"separator": "|", "left_pad": "<", "right_pad": ">", "preserve_short_sequences": preserves}
    return raw("StringNGrams", "data", "data_splits", ngram_widths=widths, pad_width=padding, **options)


BY_ROW_IDS = to_tensor(-1, "FIRST_DIM_SIZE", "VALUE_ROWIDS")
CASES = [
    Case("range", RANGE, i32([0, 5, 8, 3]), i32([3, 3, -1, 9]), i32([1, 1, -4, 3])),
    Case("range of floats", RANGE, f32(0.5), f32([2, 0, 1.25]), f32(0.25), order=0),
    Case("range of scalars", RANGE, i64(2), i64(5), i64(1)),
    Case("range without a step", RANGE, i32([0]), i32(3), i32(0), fails=True),
    Case("range too long", RANGE, i64([-(2**63)]), i64(2**63 - 1), i64(1), fails=BAD),
    Case("gather", gather(2), normal(7, 2), i32([2, 0, 2, 1]), OUTER, INNER, order=1, static=True),
    Case("gather by a matrix", gather(2), strings(5), i64([[2, 0], [1, 1], [0, 2]]), OUTER),
    Case("gather outside", gather(1), normal(5), i32([3]), OUTER, fails=True),
    Case("gather with bad splits", gather(1), normal(4), i32([2]), OUTER, fails=True),
    Case(
        "to tensor",
        lambda tf, x, *others: to_tensor(-1)(tf, tf.exp(x), *others),
        normal(7),
        f32(9),
        OUTER,
        INNER,
        order=1,
        static=True,
    ),
    Case("to tensor, cut and padded", to_tensor([4, 2, -1]), strings(5, 2), texts("a", "b"), OUTER),
    Case("to tensor of nothing", to_tensor([-1, -1]), i32([]), i32(1), i32([0, 0])),
    Case("to tensor by row ids", BY_ROW_IDS, integers(4), i32(0), i64(5), i64([0, 0, 2, 3])),
    Case("to tensor by bad row ids", BY_ROW_IDS, integers(2), i32(0), i64(2), i64([0, 2]), fails=BAD),
    Case("to tensor with falling splits", to_tensor(-1), normal(5), f32(0), i64([0, 6, 5]), fails=BAD),
    Case("to sparse", to_sparse, normal(7, 2, 3), OUTER, INNER, order=1),
    Case("to sparse of nothing", to_sparse, strings(0, 2), i32([0, 0])),
    Case("variant", through_variant(False), strings(7), OUTER, INNER),
    Case("variant rows", through_variant(True, [[2, 0], [1, 2]]), integers(7, 2), OUTER, INNER),
    Case("variant dense rows", through_variant(True), integers(5), OUTER),
    Case("ngrams", ngrams([1, 3], 0, False), strings(7), INNER),
    Case("ngrams padded", ngrams([2, 3], -1, False), strings(7), INNER),
    Case("ngrams of short rows", ngrams([5], 1, True), strings(7), i32(INNER)),
    Case("ngrams of nothing", ngrams([2], -1, False), strings(0), i64([0, 0])),
    Case("ngrams with bad splits", ngrams([2], 0, False), strings(3), INNER, fails=True),
]

IDS, WEIGHTS, NO_WEIGHTS = i64([3, 0, 3, 9, 1]), normal(5), f32([])
for name, weights, is_binary in ("counts", NO_WEIGHTS, False), ("weights", WEIGHTS, False), ("bits", NO_WEIGHTS, True):
    options = {"size": i64(4), "binary_output": is_binary}
    dense = raw("DenseBincount", "input", "weights", **options)
    sparse = raw("SparseBincount", "indices", "values", "dense_shape", "weights", **options)
    CASES += [
        Case(f"dense {name}", dense, IDS, weights, order=0, static=True),
        Case(f"dense rows of {name}", dense, i64([IDS, IDS - IDS]), np.tile(weights, (2, 1)), order=0, static=True),
        Case(
            f"ragged {name}",
            raw("RaggedBincount", "splits", "values", "weights", **options),
            OUTER,
            IDS,
            weights,
            order=0,
        ),
        Case(
            f"sparse {name}", sparse, i64([[0, 1], [0, 2], [0, 3], [2, 0], [2, 1]]), IDS, i64([3, 4]), weights, order=0
        ),
    ]

RAGGED_COUNT = raw("RaggedBincount", "splits", "values", size=i64(4), weights=NO_WEIGHTS)
CASES += [
    Case("ragged counts of no rows", RAGGED_COUNT, i64([0]), i64([]), expected=np.zeros((0, 4), f32)),
    Case("ragged counts with bad splits", RAGGED_COUNT, i64([0, 7, 5]), IDS, fails=BAD),
    Case("negative counts", RAGGED_COUNT, OUTER, -IDS, fails=True),
]


@flat
def parse_ragged(tf, serialized):
    return tf.raw_ops.ParseExampleV2(
        serialized=serialized,
        names=texts(),
        sparse_keys=["absent"],
        dense_keys=["x"],
        ragged_keys=["ids", "s"],
        dense_defaults=[NO_WEIGHTS],
        num_sparse=1,
        sparse_types=[tf.string],
        ragged_value_types=[tf.int64, tf.string],
        ragged_split_types=[tf.int32, tf.int64],
        dense_shapes=[[2]],
    )


@flat
def parse_ragged_sequences(tf, serialized):
    return tf.raw_ops.ParseSequenceExampleV2(
        serialized=serialized,
        debug_name=texts(),
        context_sparse_keys=texts(),
        context_dense_keys=["n"],
        context_ragged_keys=["tags"],
        feature_list_sparse_keys=["ids"],
        feature_list_dense_keys=["x"],
        feature_list_ragged_keys=["words"],
        feature_list_dense_missing_assumed_empty=[True],
        context_dense_defaults=[i64(7)],
        context_dense_shapes=[[]],
        context_ragged_value_types=[tf.string],
        context_ragged_split_types=[tf.int64],
        Nfeature_list_sparse=1,
        Nfeature_list_dense=1,
        feature_list_sparse_types=[tf.int64],
        feature_list_dense_types=[tf.float32],
        feature_list_dense_shapes=[[]],
        feature_list_ragged_value_types=[tf.string],
        feature_list_ragged_split_types=[tf.int32],
    )


def without_batch_splits(tf, serialized):
    """TensorFlow gives those no meaning for a lone example."""
    results = parse_ragged_sequences(tf, serialized)
    return results[:2] + results[3:-2] + results[-1:]


SEQUENCES = texts(
    sequence({"n": [1], "tags": [b"a", b"b"]}, ids=[[1, 2], [3]], x=[[1.0], [2.0]], words=[[b"c"], [b"d", b"e"]]),
    sequence({}),
    sequence({"tags": [b"f"]}, x=[[3.0]], words=[[b"g", b"h"]]),
)
CASES += [
    Case("ragged features", parse_ragged, EXAMPLES),
    Case("ragged features of one example", lambda tf, x: parse_ragged(tf, x)[:-2], np.array(EXAMPLES[0], object)),
    Case("ragged features of a matrix", parse_ragged, EXAMPLES[None], fails=True),
    Case("ragged sequences", parse_ragged_sequences, SEQUENCES),
    Case("one ragged sequence", without_batch_splits, np.array(SEQUENCES[0], object)),
]

for name, options in ("counts", {"minlength": 12}), ("bits", {"maxlength": 5}):
    options |= {"binary_output": name == "bits", "weights": WEIGHTS if name == "counts" else NO_WEIGHTS}
    sparse = raw("SparseCountSparseOutput", "indices", "values", dense_shape=[3, 4], **options)
    CASES += [
        Case(f"dense to sparse {name}", raw("DenseCountSparseOutput", "values", **options), IDS, static=True),
        Case(f"ragged to sparse {name}", raw("RaggedCountSparseOutput", "splits", "values", **options), OUTER, IDS),
        Case(f"sparse to sparse {name}", sparse, i64([[0, 1], [0, 2], [0, 3], [2, 0], [2, 1]]), IDS),
    ]
