"""Sparse tensors and sets."""

import numpy as np

from op_table.case import Case, booleans, call, integers, normal, strings, uniform

i32, i64, f32 = np.int32, np.int64, np.float32
BAD = "InvalidArgumentError"


def sparse(*shape, make=normal, seed=0):
    """The three parts of a tensor that has about half its elements, and none in its second row."""
    mask = booleans(*shape, seed=seed)
    mask[1:2] = False
    return np.argwhere(mask), make(int(mask.sum()), seed=seed), i64(shape)


def shuffled(parts):
    order = np.random.default_rng(0).permutation(len(parts[1]))
    return parts[0][order], parts[1][order], parts[2]


def words(count, seed):
    return strings(4)[integers(count, low=0, high=4, seed=seed)]


def taking(count, function):
    """A case's function, whose first inputs are the parts of `count` sparse tensors. Sparse results come in parts."""

    def parts(tf, value):
        if isinstance(value, (list, tuple)):
            return [part for item in value for part in parts(tf, item)]
        return [value.indices, value.values, value.dense_shape] if isinstance(value, tf.SparseTensor) else [value]

    def wrapped(tf, *tensors):
        operands = [tf.SparseTensor(*tensors[3 * i : 3 * i + 3]) for i in range(count)]
        return parts(tf, function(tf, *operands, *tensors[3 * count :]))

    return wrapped


def one(path, *args, **kwargs):
    return taking(1, call(path, *args, **kwargs))


def two(path, *args, **kwargs):
    return taking(2, call(path, *args, **kwargs))


def concat(axis, **kwargs):
    return taking(2, lambda tf, a, b: tf.sparse_concat(axis, [a, b], **kwargs))


def mask_slices(tf, values, indices, dropped):
    result = tf.sparse_mask(tf.IndexedSlices(values, indices), dropped)
    return result.values, result.indices


def round_trip(tf, x):
    return tf.deserialize_many_sparse(tf.serialize_many_sparse(x), x.dtype)


def stack_serialized(tf, a, b):
    return tf.io.deserialize_many_sparse([tf.serialize_sparse(a), tf.io.serialize_sparse(b)], a.dtype, rank=3)


def stack_variants(tf, *parts):
    packed = [tf.serialize_sparse(tf.SparseTensor(*parts[i : i + 3]), out_type=tf.variant) for i in (0, 3)]
    return tf.raw_ops.DeserializeSparse(serialized_sparse=tf.stack([packed, packed[::-1]]), dtype=tf.float32)


M, N, CUBE = sparse(4, 5), sparse(4, 5, seed=1), sparse(3, 4, 5)
EMPTY = np.zeros((0, 2), i64), f32([]), i64([4, 5])
OUTSIDE = i64([[0, 5]]), f32([1]), i64([4, 5])
IDS = sparse(4, 5, make=lambda count, seed: i64(range(count))[::-1])
SETS = [sparse(3, 2, width, make=lambda count, seed: integers(count, low=0, high=4, seed=seed)) for width in (5, 6)]
MEMBERS = integers(3, 2, 4, low=0, high=6)

CASES = [
    Case("measure", taking(1, lambda tf, x: [tf.shape(x), tf.size(x), tf.rank(x)]), *CUBE),
    Case("elementwise", taking(1, lambda tf, x: [tf.cast(x, tf.float64), tf.square(x), tf.negative(x)]), *M, order=1),
    Case("to_dense", one("sparse.to_dense"), *CUBE, order=1),
    Case("to_dense over a default", one("sparse_tensor_to_dense", False), *shuffled(M), f32(7), order=1),
    Case("to_dense strings", one("sparse.to_dense", "?"), *sparse(3, 4, make=words)),
    Case("to_dense nothing", one("sparse.to_dense"), *EMPTY, order=0),
    Case("to_dense out of order", one("sparse.to_dense"), *shuffled(M), fails=True),
    Case("to_dense repeated", one("sparse.to_dense"), i64([[1], [1]]), f32([1, 2]), i64([3]), fails=True),
    Case("to_dense outside", one("sparse.to_dense", validate_indices=False), *OUTSIDE, fails=True),
    Case("sparse_to_dense of a vector", call("sparse_to_dense", 1.0, 0.5), i32([1, 3]), i32([5])),
    Case("sparse_to_dense of a scalar", call("sparse_to_dense", [3], 1), i32(2)),
    Case("from_dense", taking(0, call("sparse.from_dense")), f32([[0, 2], [3, 0]]), order=0),
    Case("eye", taking(0, call("sparse.eye", 3)), i64(4), static=True),
    Case("matmul", one("sparse_tensor_dense_matmul"), *shuffled(M), normal(5, 19)),
    Case("matmul adjoint a", one("sparse.matmul", adjoint_a=True), *M, normal(4, 3), order=1),
    Case("matmul adjoint b", one("sparse.sparse_dense_matmul", adjoint_b=True), *M, normal(3, 5), order=1),
    Case("matmul nothing", one("sparse.matmul"), *EMPTY, normal(5, 2), order=1),
    Case("matmul outside", one("sparse.matmul"), *OUTSIDE, normal(5, 2), fails=True),
    Case("matmul mismatched", one("sparse.matmul"), *M, normal(4, 2), fails=BAD),
    Case(
        "matmul of dense matrices", call("sparse_matmul", True, b_is_sparse=True), normal(4, 2), normal(4, 3), order=1
    ),
    Case("add", two("sparse_add"), *M, *N, order=1),
    Case("add over a threshold", two("sparse.add", 1.0), *M, *N, order=1),
    Case("add nothing", two("sparse.add"), *EMPTY, *N, order=1),
    Case("add mismatched", two("sparse.add"), *M, *sparse(4, 6), fails=True),
    Case("add to dense", one("sparse.add"), *M, normal(4, 5), order=1),
    Case("maximum", two("sparse.maximum"), *M, *N, order=0),
    Case("minimum", two("sparse.minimum"), *M, *N, order=0),
    Case("times dense", taking(1, lambda tf, x, y: x * y), *CUBE, normal(4, 1), order=1),
    Case("times a number", taking(1, lambda tf, x: x * 2), *M, order=0),
    Case("times too much", taking(1, lambda tf, x, y: x * y), *M, normal(2, 4, 5), fails=BAD),
    Case("over dense", taking(1, lambda tf, x, y: x / y), *CUBE, uniform(3, 1, 5), order=1),
    Case("integers over a number", taking(1, lambda tf, x: x / 2), *IDS),
    Case("softmax", one("sparse.softmax"), *CUBE, order=1),
    Case("reduce_sum", one("sparse.reduce_sum", [0, -1]), *shuffled(CUBE), order=1),
    Case("reduce_sum kept", one("sparse_reduce_sum", 1, keepdims=True), *M, order=1),
    Case("reduce_sum all", one("sparse.reduce_sum"), *M, order=1),
    Case("reduce_sum on no axis", one("sparse.reduce_sum", 2), *M, fails=True),
    Case("reduce_max", one("sparse.reduce_max", 2), *CUBE, order=0),
    Case("reduce_sum_sparse", one("sparse.reduce_sum_sparse", 1), *CUBE, order=0),
    Case("reduce_max_sparse", one("sparse.reduce_max_sparse", 0, True), *CUBE, order=0),
    Case("reorder", one("sparse.reorder"), *shuffled(CUBE), order=1),
    Case("transpose", one("sparse.transpose"), *M, order=1),
    Case("transpose by a permutation", one("sparse.transpose", [1, 2, 0]), *CUBE, order=0),
    Case("reshape", one("sparse.reshape", [2, -1, 3]), *CUBE, order=1),
    Case("reshape fed", one("sparse.reshape"), *M, i32([10, 2]), order=0),
    Case("reshape wrongly", one("sparse.reshape", [3, -1]), *M, fails=True),
    Case("expand_dims", one("sparse.expand_dims", -2), *M, order=0, static=True),
    Case("concat", concat(1), *M, *sparse(4, 3), order=0),
    Case("concat expanding", concat(-2, expand_nonconcat_dim=True), *M, *sparse(3, 7), order=0),
    Case("concat mismatched", concat(0), *M, *sparse(3, 7), fails=True),
    Case("slice", one("sparse.slice", [1, 1, 2], [2, 2, 9]), *CUBE, order=1),
    Case("split", taking(1, lambda tf, x: tf.sparse.split(sp_input=x, num_split=3, axis=1)), *M, order=0),
    Case("retain", one("sparse.retain"), *M, M[1] > 0, order=0),
    Case("reset_shape", one("sparse.reset_shape"), M[0], M[1], i64([9, 9]), order=0),
    Case("reset_shape wider", one("sparse.reset_shape", [4, 7]), *M, order=0, static=True),
    Case("reset_shape narrower", one("sparse.reset_shape", [4, 4]), *M, fails=BAD),
    Case("fill_empty_rows", one("sparse.fill_empty_rows"), *shuffled(M), f32(7), order=1),
    Case("fill_empty_rows of nothing", one("sparse.fill_empty_rows", 1.0), *EMPTY, order=0),
    Case("fill_empty_rows outside", one("sparse.fill_empty_rows", 1.0), M[0], M[1], i64([2, 5]), fails=True),
    Case("merge", two("sparse_merge", 20), *IDS, *M, order=0),
    Case("to_indicator", one("sparse.to_indicator", 20), *IDS),
    Case("mask", mask_slices, normal(4, 2), i32([7, 1, 4, 2]), i32([4, 7]), order=0),
    Case("serialize rows", taking(1, round_trip), *sparse(3, 4, 2, make=words)),
    Case("serialize and stack", taking(2, stack_serialized), *M, *sparse(6, 2), order=0),
    Case("serialize to variants", stack_variants, *M, *EMPTY, order=0),
    Case("deserialize rubbish", taking(0, call("deserialize_many_sparse", "int32")), strings(2, 3), fails=True),
    Case("set size", one("sets.size"), *SETS[0]),
    Case("sets of strings", two("sets.union"), *sparse(3, 5, make=words), *sparse(3, 6, make=words)),
    Case("sets b - a", two("sets.difference", False), *SETS[0], *SETS[1]),
    Case("sets mismatched", taking(0, call("sets.union")), integers(2, 3), integers(3, 3), fails=BAD),
    Case("sets out of order", one("sets.size"), *shuffled(SETS[0]), fails=True),
]

for name in "union", "intersection", "difference":
    CASES += [
        Case(f"{name} of dense sets", taking(0, call(f"sets.{name}")), MEMBERS, MEMBERS[::-1]),
        Case(f"{name} of sparse sets", two(f"sets.set_{name}"), *SETS[0], *SETS[1]),
        Case(f"{name} of mixed sets", taking(1, lambda tf, b, a, f=name: getattr(tf.sets, f)(a, b)), *SETS[0], MEMBERS),
    ]
