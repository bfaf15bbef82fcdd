"""Constants, messages and short functions that no larger test reaches."""

import pathlib

import numpy as np
import pytest
from scipy import special

import tensormill as tf

CODES = """OK ABORTED ALREADY_EXISTS CANCELLED DATA_LOSS DEADLINE_EXCEEDED FAILED_PRECONDITION INTERNAL NOT_FOUND
OUT_OF_RANGE PERMISSION_DENIED RESOURCE_EXHAUSTED UNAUTHENTICATED UNAVAILABLE UNIMPLEMENTED"""


def messages(tf):
    return [
        tf.AttrValue(f=0.5),
        tf.NameAttrList(name="f", attr={"n": tf.AttrValue(i=3)}),
        tf.GPUOptions(allow_growth=True, per_process_gpu_memory_fraction=0.5),
        tf.GraphOptions(optimizer_options=tf.OptimizerOptions(opt_level=tf.OptimizerOptions.L0)),
        tf.HistogramProto(min=1, bucket=[2]),
        tf.LogMessage(level=tf.LogMessage.WARN, message="m"),
        tf.SessionLog(status=tf.SessionLog.CHECKPOINT, checkpoint_path="p"),
        tf.SummaryMetadata(display_name="d"),
        tf.summary.TaggedRunMetadata(tag="t"),
    ]


def evaluated(function):
    def program(tf):
        tensors = function(tf)
        with tf.Session() as session:
            session.run(tf.global_variables_initializer())
            return session.run(tensors)

    return program


def gradient_options(tf):
    x, unused = tf.constant(2.0), tf.constant(1.0)
    zero, tree = tf.UnconnectedGradients.ZERO, tf.AggregationMethod.EXPERIMENTAL_TREE
    return tf.gradients(x * x + x, [x, unused], aggregation_method=tree, unconnected_gradients=zero)


def made_outside_a_branch(tf):
    def branch():
        with tf.init_scope():
            made.append(tf.constant(1.0) + 2)
        return made[0]

    made = []
    return tf.cond(tf.constant(False), branch, lambda: 0.0), made


IMAGES = np.arange(18, dtype=np.float32).reshape(1, 3, 3, 2)
FILTER = np.arange(8, dtype=np.float32).reshape(2, 2, 2, 1)
PROGRAMS = {
    "codes": lambda tf: [getattr(tf.errors, name) for name in CODES.split()],
    "errors": lambda tf: [
        error(None, None, "").error_code
        for error in (tf.errors.InternalError, tf.errors.UnauthenticatedError, tf.errors.UnavailableError)
    ],
    "messages": lambda tf: [message.SerializeToString() for message in messages(tf)],
    "dtypes": lambda tf: [(t.name, t.as_datatype_enum) for t in (tf.bfloat16, tf.int16, tf.resource, tf.uint32)],
    "kinds": lambda tf: [
        [isinstance(value, kinds) for value in (b"", np.int8(1), np.float32(1), 1j)]
        for kinds in (
            tf.compat.bytes_or_text_types,
            tf.compat.integral_types,
            tf.compat.real_types,
            tf.compat.complex_types,
        )
    ],
    "paths": lambda tf: tf.compat.path_to_str(pathlib.Path("a/b")),
    "dimensions": lambda tf: tf.compat.dimension_value(tf.compat.dimension_at_index(tf.TensorShape([2, 3]), 1)),
    "classes": lambda tf: [
        isinstance(tf.no_op(), tf.Operation),
        isinstance(tf.TextLineReader(), tf.ReaderBase),
        tf.is_tensor(tf.convert_to_tensor_or_indexed_slices([1.0])),
        tf.is_tensor([1.0]),
    ],
    "lin_space": evaluated(lambda tf: tf.lin_space(0.0, 1.0, 5)),
    "resize method": evaluated(
        lambda tf: tf.image.resize_images(IMAGES, [2, 5], tf.image.ResizeMethod.NEAREST_NEIGHBOR)
    ),
    "scatters": evaluated(
        lambda tf: [
            f(tf.Variable([1.0, 5.0]), [1, 0], [2.0, 3.0]) for f in (tf.scatter_max, tf.scatter_min, tf.scatter_mul)
        ]
    ),
    "convolutions": evaluated(
        lambda tf: [
            tf.nn.depthwise_conv2d_native(IMAGES, FILTER, [1, 1, 1, 1], "VALID"),
            tf.nn.conv2d_backprop_input(IMAGES.shape, FILTER, IMAGES[..., :1], [1, 1, 1, 1], "SAME"),
        ]
    ),
    "gradient options": evaluated(gradient_options),
    "init_scope": evaluated(made_outside_a_branch),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_as_in_tensorflow(on_both, name):
    np.testing.assert_equal(*on_both(PROGRAMS[name]))


def test_the_version_is_that_of_the_api():
    tf.disable_v2_behavior()
    assert tf.VERSION.startswith("1.15.") and not tf.executing_eagerly()


def test_an_op_can_be_declared_to_have_no_gradient():
    tf.NoGradient("NothingFlowsHere")
    x = tf.constant(1.0)
    with tf.get_default_graph().gradient_override_map({"Square": "NothingFlowsHere"}):
        assert tf.gradients(tf.square(x), x) == [None]


# TensorFlow's series stops short here.
@pytest.mark.parametrize("a", [3e4, 1e9, 1e30])
def test_the_incomplete_gamma_function_of_large_arguments(session, a):
    x = a + np.sqrt(a) * np.array([-4, -1, 0, 0.5, 4])
    lower, upper = session.run([tf.igamma(np.float64(a), x), tf.igammac(np.float64(a), x)])
    np.testing.assert_allclose([lower, upper], [special.gammainc(a, x), special.gammaincc(a, x)], rtol=1e-8)


def test_the_incomplete_gamma_function_has_a_slope_at_large_arguments(session):
    a, x = tf.constant(1e8, tf.float64), 1e8 + np.array([-1e4, 2e4])
    expected = (special.gammainc(1e8 + 1, x) - special.gammainc(1e8 - 1, x)).sum() / 2
    assert session.run(tf.gradients(tf.igamma(a, x), a)[0]) == pytest.approx(expected, rel=1e-6)


def test_placement_settings_reach_sessions_without_a_config(capfd):
    with tf.device("/cpu:7"):
        y = tf.negative(tf.placeholder_with_default(1.0, []), name="y")
    with pytest.raises(tf.errors.InvalidArgumentError):
        tf.Session().run(y)
    switches = tf.config.set_soft_device_placement, tf.debugging.set_log_device_placement
    try:
        for switch in switches:
            switch(True)
        assert tf.config.get_soft_device_placement() and tf.debugging.get_log_device_placement()
        assert tf.Session().run(y) == -1
    finally:
        for switch in switches:
            switch(False)
    assert "y: (Neg)" in "".join(capfd.readouterr())


def test_a_local_cluster_shares_its_variables(cluster_key):
    workers, servers = tf.test.create_local_cluster(2, 1)
    try:
        with tf.device("/job:ps/task:0"):
            v = tf.Variable(3.0)
        with tf.Session(workers[0].target) as first, tf.Session(workers[1].target) as second:
            first.run(v.initializer)
            assert second.run(v * 2) == 6
    finally:
        for server in *workers, *servers:
            server.stop()


def test_a_scaffold_creates_registered_resources():
    from tensormill.python.ops import resources

    shared, local = (tf.Variable(1.0, name=name, collections=[]) for name in ("shared", "local"))
    for each in shared, local:
        resources.register_resource(each, each.initializer, tf.is_variable_initialized(each), each is shared)
    missing = resources.report_uninitialized_resources()
    with tf.Session() as session:
        session.run(resources.initialize_resources(resources.shared_resources()))
        assert session.run(missing).tolist() == [b"local:0"]
    with tf.train.MonitoredSession() as session:
        assert session.run(missing).size == 0


def test_vectorized_map(session):
    sums, signs = tf.vectorized_map(lambda row: (tf.reduce_sum(row), row > 2), tf.constant([[1, 2], [3, 4]]))
    assert [each.tolist() for each in session.run([sums, signs])] == [[3, 7], [[False, False], [True, True]]]


def test_decode_json_example(session):
    text = '{"features": {"feature": {"a": {"int64List": {"value": [7]}}, "b": {"bytes_list": {"value": ["aGk="]}}}}}'
    features = {"a": tf.FixedLenFeature([], tf.int64), "b": tf.FixedLenFeature([], tf.string)}
    assert session.run(tf.parse_single_example(tf.io.decode_json_example(text), features)) == {"a": 7, "b": b"hi"}
    assert session.run(tf.decode_json_example([["{}"]])).tolist() == [[b""]]
    with pytest.raises(tf.errors.InvalidArgumentError, match="not an Example in JSON"):
        session.run(tf.decode_json_example([text, text[:-1]]))
