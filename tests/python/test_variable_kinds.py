"""Initializers, resource variables and the rest of Variable, against TensorFlow 1.14."""

import numpy as np
import pytest

import tensormill
from recorded import error_of, recorded


def values_of(tf, fetches):
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        return session.run(fetches)


@recorded(rtol=0.05, atol=0.002)
def test_random_initializers_have_the_same_spread(tf):
    tf.set_random_seed(1)
    plain, layers = tf.initializers, tf.contrib.layers
    named = "glorot_normal glorot_uniform he_normal he_uniform lecun_normal lecun_uniform uniform_unit_scaling"
    initializers = [None, *(getattr(plain, name)() for name in named.split())]
    initializers += [plain.random_uniform(1, 2), plain.random_normal(1, 0.1), plain.truncated_normal(1, 0.1)]
    initializers += [plain.variance_scaling(3, "fan_out", kind) for kind in ("normal", "untruncated_normal")]
    initializers += [
        layers.xavier_initializer(),
        layers.xavier_initializer(False),
        layers.variance_scaling_initializer(),
    ]
    made = [tf.get_variable(f"v{i}", [3, 50, 200], initializer=each) for i, each in enumerate(initializers)]
    made.append(tf.get_variable("parts", [200, 200], partitioner=tf.fixed_size_partitioner(2)).as_tensor())
    return [[x.mean(), x.std(), np.percentile(x, 99)] for x in values_of(tf, made)]


@recorded
def test_exact_initializers(tf):
    plain = tf.initializers
    exact = [plain.zeros(), plain.ones(tf.int32), plain.constant([1, 2, 3]), plain.identity(2)]
    configs = [each.get_config() for each in (*exact, plain.he_normal(1), plain.glorot_normal(2))]
    errors = [
        error_of(lambda: plain.constant(tf.ones([]))),
        error_of(lambda: plain.constant([1, 2, 3])([2])),
        error_of(lambda: plain.constant([1, 2], verify_shape=True)([3])),
        error_of(lambda: plain.random_normal(dtype=tf.int32)),
        error_of(lambda: plain.variance_scaling(mode="fan")),
        error_of(lambda: plain.identity()([2])),
        error_of(lambda: plain.orthogonal()([2])),
    ]
    return values_of(tf, [type(each).from_config(each.get_config())([2, 3]) for each in exact]), configs, errors


@pytest.mark.parametrize("shape", [(2, 3, 4), (3, 7)])
def test_orthogonal_initializer(session, shape):
    q = session.run(tensormill.orthogonal_initializer(2.0)(shape)).reshape(-1, shape[-1])
    np.testing.assert_allclose(np.linalg.svd(q, compute_uv=False), 2, rtol=1e-5)


@recorded(cases={"reference": False, "resource": True})
def test_partial_writes(tf, use_resource):
    v = tf.Variable(np.zeros([3, 3], np.float32), use_resource=use_resource)
    index = tf.placeholder_with_default(2, [])
    writes = [
        v[0].assign([1, 2, 3]),
        v[1:, ::-2].assign([[4, 5], [6, 7]]),
        v[index, 1].assign(8),
        v.scatter_add(tf.IndexedSlices(tf.ones([1, 3]), tf.constant([1]))),
        v.batch_scatter_update(tf.IndexedSlices(tf.ones([3, 1]), tf.constant([[2], [1], [0]]))),
        v.scatter_nd_update([[0, 0]], [9.0]),
        v.scatter_nd_add([[0, 1]], [1.0]),
        v.scatter_nd_sub([[0, 2]], [1.0]),
    ]
    with tf.Session() as session:
        session.run(v.initializer)
        return [session.run(write) for write in writes], v.dtype, v.name


@recorded
def test_a_resource_is_read_where_the_read_stands(tf):
    v = tf.Variable([1.0, 2.0], use_resource=True)
    before = tf.identity(v)
    with tf.control_dependencies([before]), tf.control_dependencies([v.assign_add([1, 1])]):
        results = [before * 1, v * 1, v.sparse_read([1])]
    with tf.Session() as session:
        session.run(v.initializer)
        return session.run(results)


@recorded
def test_a_resource_has_the_gradient_of_all_its_reads(tf):
    v = tf.get_variable("v", initializer=[1.0, 2.0], use_resource=True)
    looped = tf.while_loop(lambda i, x: i < 3, lambda i, x: (i + 1, x * v), [0, tf.ones([2])])[1]
    loss = tf.reduce_sum(v * v + looped + tf.cond(v[0] > 0, lambda: 3 * v, lambda: -v))
    [rows] = tf.gradients(tf.gather(v, [1, 1]), v)
    train = tf.train.AdamOptimizer(0.1).minimize(loss)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        gradients = session.run([tf.gradients(loss, v), rows.indices])
        session.run(train)
        return gradients, session.run(v), [each.name for each in tf.global_variables()]


def test_resources_can_be_the_default():
    tensormill.enable_resource_variables()
    try:
        assert tensormill.resource_variables_enabled()
        assert tensormill.Variable(1.0).dtype is tensormill.get_variable("v", []).dtype is tensormill.float32
    finally:
        tensormill.disable_resource_variables()
    assert tensormill.Variable(1.0).dtype is not tensormill.float32


@recorded
def test_finding_uninitialized_variables(tf):
    nothing = tf.report_uninitialized_variables(), tf.assert_variables_initialized()
    first, _ = tf.Variable(1, name="first"), tf.get_local_variable("second", [2])
    report, check = tf.report_uninitialized_variables(), tf.assert_variables_initialized()
    with tf.Session() as session:
        seen = [session.run(nothing[0]), nothing[1], session.run(report)]
        session.run(first.initializer)
        seen += [session.run(report), error_of(lambda: session.run(check))]
        session.run(tf.local_variables_initializer())
        return seen, session.run([report, check]), tf.moving_average_variables()


@recorded
def test_synchronization_decides_training(tf):
    v = tf.Variable(1, synchronization=tf.VariableSynchronization.ON_READ, aggregation=tf.VariableAggregation.SUM)
    return v.trainable, v.aggregation.name, len(tf.trainable_variables())


@recorded
def test_containers(tf):
    with tf.container("train"):
        inside = tf.Variable(1)
    return [v.op.get_attr("container") for v in (inside, tf.Variable(1))]


@recorded
def test_tensor_specs_and_nests(tf):
    spec, x, nest = tf.TensorSpec([None, 2]), tf.ones([3, 2], name="x"), tf.contrib.framework.nest
    fits = [spec.is_compatible_with(each) for each in (x, tf.ones([2]), tf.TensorSpec([1, 2], tf.int32))]
    sums = nest.map_structure_up_to({"a": 0, "b": [0]}, sum, {"a": [1, 2], "b": [(3, 4)]})
    return fits, repr(tf.TensorSpec.from_tensor(x)), spec == tf.TensorSpec.from_spec(spec), sums, nest.is_sequence("a")


def test_a_checkpoint_moves_between_kinds_of_variable(tmp_path):
    kinds = [{"partitioner": tensormill.fixed_size_partitioner(3)}, {"use_resource": True}, {}]
    path, seen = str(tmp_path / "model"), []
    for options in [*kinds, {"partitioner": tensormill.fixed_size_partitioner(2, axis=1)}]:
        with tensormill.Graph().as_default(), tensormill.Session() as session:
            v, saver = tensormill.get_variable("v", [5, 2], **options), tensormill.train.Saver()
            if seen:
                saver.restore(session, path)
            else:
                session.run(tensormill.global_variables_initializer())
            seen.append(session.run(tensormill.identity(v)))
            saver.save(session, path)
    np.testing.assert_array_equal(seen[1:], seen[:-1])
