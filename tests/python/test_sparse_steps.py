"""Ops that go by indices, beside NumPy, at the sizes where they change their method or use threads."""

import numpy as np
import pytest

import tensormill as tf
from tensormill._core import counters


def run_fed(session, function, *arrays):
    inputs = [tf.placeholder(array.dtype, array.shape) for array in arrays]
    return session.run(function(*inputs), dict(zip(inputs, arrays, strict=True)))


def sparse_product(session, points, values, shape, b, **adjoints):
    def multiply(points, values, b):
        return tf.raw_ops.SparseTensorDenseMatMul(a_indices=points, a_values=values, a_shape=shape, b=b, **adjoints)

    return run_fed(session, multiply, points, values, b)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
@pytest.mark.parametrize("order", ["sorted", "nearly sorted", "shuffled"])
def test_sparse_products_of_every_width(session, dtype, order):
    rng = np.random.default_rng(0)
    for width in [*range(20), 31, 32, 33, 57, 64, 70, 129, 150]:
        count, shape = rng.choice([0, 3, 500, 41001]), rng.integers(1, [rng.choice([5, 4000]), 60])
        points = rng.integers(0, shape, (count, 2))
        if order != "shuffled":
            points = points[np.argsort(points[:, 0])]
        if order == "nearly sorted" and count:
            points[-2, 0] = 0
        values, dense = rng.integers(-3, 4, count).astype(dtype), np.zeros(shape)
        np.add.at(dense, tuple(points.T), values)
        for adjoint in (False, True):
            a = dense.T if adjoint else dense
            b = rng.integers(-3, 4, (a.shape[1], width)).astype(dtype)
            given = b.T.copy() if adjoint else b
            product = sparse_product(session, points, values, shape, given, adjoint_a=adjoint, adjoint_b=adjoint)
            np.testing.assert_array_equal(product, (a @ b).astype(dtype), strict=True)


@pytest.mark.parametrize("width", [0, 7, 64])
@pytest.mark.parametrize(("place", "axis", "index"), [(0, 0, -1), (25000, 0, 50), (49999, 1, 9), (77, 1, -(2**62))])
def test_a_sparse_product_names_a_bad_index(session, width, place, axis, index):
    points = np.stack([np.arange(50000) // 1000, np.arange(50000) % 9], 1)
    points[place, axis] = index
    with pytest.raises(tf.errors.InvalidArgumentError, match=rf"indices\[\.\.\., {axis}\]\[{place}\] = {index} is not"):
        sparse_product(session, points, np.ones(50000, np.float32), [50, 9], np.ones((9, width), np.float32))


def test_a_sparse_product_of_constants_is_the_same(session):
    a, b = tf.SparseTensor([[0, 1], [2, 0], [2, 1]], [1.0, 2.0, 3.0], [3, 2]), np.float32([[1, 2], [3, 4]])
    assert session.run(tf.sparse_tensor_dense_matmul(a, b)).tolist() == [[3, 4], [0, 0], [11, 16]]


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.float32, "S"])
@pytest.mark.parametrize(("count", "limit"), [(0, 1), (7, 3), (70001, 50), (70001, 10**6)])
def test_unique_numbers_groups_in_order_of_appearance(session, dtype, count, limit):
    x = (np.random.default_rng(0).integers(0, limit, count) << 10).astype(dtype)
    given = tf.placeholder(tf.string if dtype == "S" else dtype)
    y, groups = session.run(tf.unique(given), {given: x})
    assert y.tolist() == list(dict.fromkeys(x.tolist()))
    assert y[groups].tolist() == x.tolist()


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16, np.int32, np.int64, np.uint64])
def test_top_k_is_the_start_of_a_stable_sort(session, dtype):
    rng = np.random.default_rng(0)
    for length in (1, 9, 47, 48, 100, 3001):
        x = rng.integers(-40, 40, (11, length)).astype(dtype)
        x[0] = np.sort(x[0])
        if np.issubdtype(dtype, np.floating):
            x[1:6] = rng.choice([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -1], (5, length))
        order = length - 1 - np.argsort(x[:, ::-1], kind="stable")[:, ::-1]
        for k in {min(k, length) for k in (1, 2, 8, 9, 30, 800, length)}:
            values, indices = run_fed(session, lambda x, k=k: tf.nn.top_k(x, k), x)
            np.testing.assert_array_equal(indices, order[:, :k])
            np.testing.assert_array_equal(values, np.take_along_axis(x, indices, 1))
            nth = run_fed(session, lambda x, k=k: tf.raw_ops.NthElement(input=x, n=k - 1, reverse=True), x)
            np.testing.assert_array_equal(nth, values[:, -1])


@pytest.mark.parametrize("shape", [(), (0, 3), (301,), (7, 1), (4, 5, 6)])
@pytest.mark.parametrize("share", [0, 0.1, 0.5, 1])
def test_where_lists_the_true_points(session, shape, share):
    mask = np.asarray(np.random.default_rng(0).random(shape) < share)
    np.testing.assert_array_equal(run_fed(session, tf.where, mask), np.argwhere(mask), strict=True)


@pytest.mark.parametrize("segments", [1, 40, 30000])
def test_threads_share_sorted_segments(session, segments):
    rng = np.random.default_rng(0)
    x, rows = rng.integers(-9, 9, (500, 20)).astype(np.float32), rng.integers(0, 500, 20000)
    ids = np.sort(rng.integers(0, segments, 20000))
    expected = np.zeros((ids[-1] + 1, 20))
    np.add.at(expected, ids, x[rows])
    np.testing.assert_array_equal(run_fed(session, tf.sparse_segment_sum, x, rows, ids), expected)


@pytest.mark.parametrize("row", [(), (2,), (20,)])
def test_stitching_undoes_partitioning_and_new_indices_bind_nothing(session, row):
    rng = np.random.default_rng(0)
    x, ids = rng.random((30001, *row), np.float32), tf.placeholder(tf.int32, [30001])
    whole = tf.dynamic_stitch(
        tf.dynamic_partition(np.arange(30001, dtype="i"), ids, 3), tf.dynamic_partition(x, ids, 3)
    )
    session.run(whole, {ids: np.zeros(30001)})
    before = counters()["bindings"]
    np.testing.assert_array_equal(session.run(whole, {ids: rng.integers(0, 3, 30001)}), x)
    assert counters()["bindings"] == before


def test_a_stitch_keeps_the_last_row_and_leaves_gaps_empty(session):
    indices = tf.placeholder(tf.int32)
    stitches = [tf.dynamic_stitch([indices, [3]], data) for data in ([[1, 2], [5]], [["a", "b"], ["c"]])]
    numbers, texts = session.run(stitches, {indices: [3, 1]})
    assert (numbers.tolist(), texts.tolist()) == ([0, 2, 0, 5], [b"", b"b", b"", b"c"])


def test_a_stitch_of_shapes_folds_away(session):
    x = tf.placeholder(tf.float32, [None, None])
    y = tf.reshape(tf.reduce_sum(x * 2, 1), tf.dynamic_stitch([tf.range(2), [1]], [tf.shape(x), [1]]))
    before = counters()["bindings"]
    assert session.run(y, {x: np.ones((2, 3))}).tolist() == [[6], [6]]
    assert counters()["bindings"] == before + 1


@pytest.mark.parametrize("row", [(), (7,), (16,)])
def test_a_sparse_update_steps_each_row_once_or_not_at_all(session, row):
    rng = np.random.default_rng(0)
    start, grad = rng.random((20000, *row), np.float32), rng.random((9001, *row), np.float32)
    table, sums, indices = tf.Variable(start), tf.Variable(start + 1), tf.placeholder(tf.int32, [9001])
    step = tf.raw_ops.SparseApplyAdagrad(var=table, accum=sums, lr=0.5, grad=grad, indices=indices).op
    session.run(tf.global_variables_initializer())
    rows = rng.permutation(20000)[:9001]
    with pytest.raises(tf.errors.UnimplementedError, match=f"holds {rows[0]} twice"):
        session.run(step, {indices: [*rows[:-1], rows[0]]})
    old_rows, _ = session.run([tf.gather(table, indices), step], {indices: rows})
    np.testing.assert_array_equal(old_rows, start[rows])
    start[rows] -= 0.5 * grad / np.sqrt(start[rows] + 1 + grad * grad)
    np.testing.assert_allclose(session.run(table), start, atol=1e-6)


def test_equal_kernels_run_once_and_their_results_stay_apart(session):
    ids = tf.placeholder(tf.int32, [2, 2])
    fetches = [tf.unique(tf.reshape(ids, [-1]), out_idx=dtype).y for dtype in (tf.int32, tf.int32, tf.int64)]
    trace = []
    first, second, _ = session._core.run(session, fetches, {ids: [[4, 4], [5, 4]]}, 0, trace)
    assert [event[0] for event in trace if event[0].startswith("Unique")] in (
        [fetches[i].op.name for i in pair] for pair in ((0, 2), (2, 0))
    )
    first[0] = 0
    assert second.tolist() == [4, 5]


def test_random_ops_and_reads_around_a_write_are_not_shared(session):
    x = tf.Variable([1, 1, 2])
    session.run(x.initializer)
    before = tf.unique(x).y
    with tf.control_dependencies([before]):
        after = tf.unique(tf.assign(x, [3, 3, 3])).y
    assert [y.tolist() for y in session.run([before, after])] == [[1, 2], [3]]
    first, second = session.run([tf.random_shuffle(tf.range(50)) for _ in range(2)])
    assert first.tolist() != second.tolist()


def test_each_table_is_bound_for_its_own_number_of_rows_and_not_for_every_combination(without_gpus, session):
    ids = [tf.placeholder(tf.int32, [4]) for _ in range(3)]
    tables = [tf.Variable(tf.zeros([4])) for _ in ids]
    loss = tf.add_n([tf.reduce_sum(tf.gather(*lookup)) for lookup in zip(tables, ids, strict=True)])
    train = tf.train.MomentumOptimizer(1.0, 0.0).minimize(loss)
    session.run(tf.global_variables_initializer())
    choices, expected = np.minimum.outer(np.arange(4), np.arange(4)), np.zeros((3, 4))

    def step(counts):
        session.run(train, dict(zip(ids, choices[counts], strict=True)))
        np.subtract.at(expected, (np.arange(3)[:, None], choices[counts]), 1)

    for count in range(4):
        step([count] * 3)
    bindings = counters()["bindings"]
    for counts in np.ndindex(4, 4, 4):
        step(list(counts))
    assert counters()["bindings"] == bindings
    np.testing.assert_array_equal(session.run(tables), expected)
