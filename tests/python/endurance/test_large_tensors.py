"""Tensors past 2**31 elements. The full size needs 10 GB of memory."""

import numpy as np
import pytest

import tensormill as tf
from endurance import size

# The last rows lie wholly past 2**31.
ROWS, COLUMNS = size((547, 261), (65_551, 32_771))
COUNT = ROWS * COLUMNS
PERIOD = 251  # A prime, so an index that wraps finds another value.
PEAK, PEAK_PLACE = 255, COUNT - 3
SOME = np.array([0, 1, ROWS // 2, ROWS - 2, ROWS - 1])  # Of the rows.

pytestmark = pytest.mark.usefixtures("without_gpus")


def assert_same(got, want):
    """It takes little memory, unlike NumPy's."""
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    got, want = np.atleast_1d(got, want)
    step = max(len(got) * (1 << 20) // got.size, 1)
    for start in range(0, len(got), step):
        assert np.array_equal(got[start : start + step], want[start : start + step]), start


def flat(x):
    return tf.reshape(x, [-1])


# Each has its formula for Tensormill, and for NumPy.
CASES = {
    "feed and fetch": (tf.identity, lambda x: x),
    "elementwise": (lambda x: tf.maximum(x, 7) + 1, lambda x: np.add(y := np.maximum(x, 7), 1, out=y)),
    "broadcast row": (lambda x: x + x[-1], lambda x: x + x[-1]),
    "broadcast column": (lambda x: x > x[:, -1:], lambda x: x > x[:, -1:]),
    "cast": (lambda x: tf.cast(x, tf.bool), lambda x: x.astype(bool)),
    "size": (lambda x: tf.size(x, out_type=tf.int64), lambda x: np.int64(COUNT)),
    "sum": (lambda x: tf.reduce_sum(tf.cast(x, tf.int64)), lambda x: x.sum(1, np.int32).sum()),
    "sums of rows": (lambda x: tf.reduce_sum(tf.cast(x, tf.int32), 1), lambda x: x.sum(1, np.int32)),
    "maxima of columns": (lambda x: tf.reduce_max(x, 0), lambda x: x.max(0)),
    "count": (lambda x: tf.count_nonzero(x < PEAK), lambda x: np.int64(COUNT - 1)),
    "any": (lambda x: tf.reduce_any(tf.equal(x, PEAK)), lambda x: np.True_),
    "argmax": (lambda x: tf.argmax(flat(x)), lambda x: np.int64(PEAK_PLACE)),
    "argmax of rows": (lambda x: tf.argmax(x, 1), lambda x: x.argmax(1)),
    "where": (lambda x: tf.where(tf.equal(flat(x), PEAK)), lambda x: np.array([[PEAK_PLACE]])),
    "slice": (lambda x: x[1:, 1:], lambda x: x[1:, 1:]),
    "strided slice": (lambda x: x[::-3, 5::1001], lambda x: x[::-3, 5::1001]),
    "flat slice": (lambda x: tf.slice(flat(x), np.array([COUNT - 9]), np.array([8])), lambda x: x.ravel()[-9:-1]),
    "flat subscript": (lambda x: flat(x)[COUNT - 9 : COUNT - 1], lambda x: x.ravel()[-9:-1]),
    "gather of rows": (lambda x: tf.gather(x, SOME.astype(np.int32)), lambda x: x[SOME]),
    "gather of all rows": (lambda x: tf.gather(x, np.arange(ROWS, dtype=np.int32)[::-1]), lambda x: x[::-1]),
    "gather of columns": (lambda x: tf.gather(x, [COLUMNS - 3, 0], axis=1), lambda x: x[:, [-3, 0]]),
    "gather of elements": (lambda x: tf.gather(flat(x), SOME * COLUMNS + 5), lambda x: x[SOME, 5]),
    "gather_nd": (lambda x: tf.gather_nd(x, [[ROWS - 1, COLUMNS - 3]]), lambda x: np.uint8([PEAK])),
    "concat of columns": (lambda x: tf.concat([x[:, -3:], x], 1), lambda x: np.concatenate([x[:, -3:], x], 1)),
    "pad": (lambda x: tf.pad(x, [[1, 2], [3, 0]]), lambda x: np.pad(x, [[1, 2], [3, 0]])),
}


class TestBytes:
    @pytest.fixture(scope="class")
    @classmethod
    def array(cls):
        elements = np.tile(np.arange(PERIOD, dtype=np.uint8), COUNT // PERIOD + 1)[:COUNT]
        elements[PEAK_PLACE] = PEAK
        return elements.reshape(ROWS, COLUMNS)

    @pytest.fixture
    def run(self, array, session):
        x = tf.placeholder(tf.uint8, [None, None])
        return lambda formula: session.run(formula(x), {x: array})

    @pytest.mark.parametrize(("ours", "numpys"), CASES.values(), ids=CASES)
    def test_agrees_with_numpy(self, ours, numpys, run, array):
        assert_same(run(ours), numpys(array))

    def test_concat_past_twice_that(self, run, array):
        for half in run(lambda x: tf.concat([flat(x), flat(x)], 0)).reshape(2, ROWS, COLUMNS):
            assert_same(half, array)

    def test_transpose(self, run, array):
        result = run(tf.transpose)
        assert result.shape == (COLUMNS, ROWS)
        assert_same(result[:, SOME], array[SOME].T)  # NumPy would take a minute over all of it.
        assert_same(result[::-101], array[:, ::-101].T)

    def test_a_variable_is_updated_saved_and_restored(self, array, session, tmp_path):
        x = tf.placeholder(tf.uint8, array.shape)
        variable = tf.Variable(x)
        saver = tf.train.Saver()
        session.run(variable.initializer, {x: array})
        session.run(tf.scatter_update(variable, [ROWS - 2], x[:1]).op, {x: array})
        prefix = saver.save(session, tmp_path / "model")
        session.close()
        with tf.Session() as later:
            saver.restore(later, prefix)
            tf.train.remove_checkpoint(prefix)
            restored = later.run(variable)
        assert_same(restored[:-2], array[:-2])
        assert_same(restored[-2:], array[[0, -1]])


def test_float32_products(session):
    """The first has a large result, which is the large operand of the others. All sums are exact."""
    numbers = np.random.default_rng(0)
    tall, wide = numbers.integers(-2, 3, (ROWS, 4)), numbers.integers(-2, 3, (4, COLUMNS))
    a, b = tf.placeholder(tf.float32, [None, None]), tf.placeholder(tf.float32, [None, None])
    large = session.run(a @ b, {a: tall, b: wide})
    assert np.array_equal(large[SOME], tall[SOME] @ wide)
    assert np.array_equal(session.run(a @ b, {a: large, b: wide.T}), tall @ (wide @ wide.T))
    assert np.array_equal(session.run(tf.matmul(a, b, transpose_a=True), {a: large, b: tall}), wide.T @ (tall.T @ tall))
