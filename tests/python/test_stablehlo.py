import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import tensormill as tf
from command_line import PRODUCT, ROWS, write_identity, write_saved_model
from jax_peer import exported, in_jax
from op_table.case import integers, normal
from tensorflow_peer import in_tensorflow


def operations(text):
    return Counter(re.findall(r'= "stablehlo\.(\w+)"', text))


def assert_same(got, want):
    for a, b in zip(got, want, strict=True):
        assert (a.dtype, a.shape) == (b.dtype, b.shape)
        np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-5)


def compare(session, fetches, *feeds):
    """Checks the exported step against the session for each set of feeds, and gives its text."""
    session.run(tf.global_variables_initializer())
    text, _, names = exported(session, fetches, feeds[0])
    for got, each in zip(in_jax(text, *(list(each.values()) for each in feeds)), feeds, strict=True):
        if "checks_passed" in names:
            assert got.pop()
        assert_same(got, session.run(fetches, each))
    return text


def mlp(x):
    return tf.nn.softmax(tf.layers.dense(tf.layers.dense(x, 16, tf.nn.relu), 3))


def cnn(images):
    x = tf.layers.batch_normalization(tf.layers.conv2d(images, 4, 3, padding="same", activation=tf.nn.relu))
    x = tf.layers.separable_conv2d(tf.layers.max_pooling2d(x, 3, 2, "same"), 4, 3, strides=2, padding="same")
    x = tf.concat([tf.layers.average_pooling2d(x, 2, 2), tf.layers.max_pooling2d(x, 2, 2)], 3)
    return tf.layers.dense(tf.reduce_mean(x, [1, 2]), 3)


def transformer(tokens):
    x = tf.nn.embedding_lookup(tf.get_variable("words", [11, 8]), tokens) + tf.get_variable("places", [5, 8])
    q, k, v = (tf.transpose(tf.reshape(y, [-1, 5, 2, 4]), [0, 2, 1, 3]) for y in tf.split(tf.layers.dense(x, 24), 3, 2))
    scores = tf.matmul(q, k, transpose_b=True) / 2 - 1e9 * (1 - tf.matrix_band_part(tf.ones([5, 5]), -1, 0))
    x += tf.reshape(tf.transpose(tf.nn.softmax(scores) @ v, [0, 2, 1, 3]), tf.shape(x))
    x = tf.contrib.layers.layer_norm(x, begin_norm_axis=-1)
    return tf.layers.dense(x * (1 + tf.erf(x / np.sqrt(2))) / 2, 11)


@pytest.mark.parametrize(
    ("model", "batch", "counts"),
    [
        (mlp, normal(4, 6), {"dot_general": 2, "reduce": 2, "gather": 0}),
        (cnn, normal(2, 16, 16, 3), {"convolution": 2, "reduce_window": 3, "concatenate": 1, "gather": 0}),
        (transformer, integers(3, 5, low=0, high=11), {"dot_general": 4, "transpose": 4, "gather": 1}),
    ],
    ids=["mlp", "cnn", "transformer"],
)
def test_a_saved_model_runs_in_jax(command, session, model, batch, counts):
    x = tf.placeholder(batch.dtype, [None, *batch.shape[1:]])
    y = model(x)
    session.run(tf.global_variables_initializer())
    write_saved_model("saved", session, {"serving_default": ({"x": x}, {"y": y})})
    report = command.text(f"export --stablehlo saved --extent {len(batch)} -o model.mlir")
    assert re.search(rf"argument +x +{batch.dtype} +{re.escape(str(list(batch.shape)))}", report)
    text = Path("model.mlir").read_text()
    assert_same(in_jax(text, [batch])[0][:1], [session.run(y, {x: batch})])
    assert {name: operations(text)[name] for name in counts} == counts
    assert "scatter" not in operations(text) and "f64" not in text


def test_every_source_of_a_model_gives_the_same(command):
    sources = "model --shape rows=2,3", "constant.pb --extent 2", "logs/model-7 --fetch y --shape x=2,3"
    for source in (*sources, "graph.pbtxt --checkpoint logs --fetch y --extent 2"):
        assert_same(in_jax(command.text(f"export --stablehlo {source} -o -"), [ROWS])[0], [PRODUCT])


def test_an_input_with_a_value_is_a_constant(command):
    text = command.text("export --stablehlo model rows=rows.npy --signature both --extent 2 -o -")
    assert_same(in_jax(text, [np.int64([10, 20])])[0], [np.int64([11, 21]), PRODUCT])


def test_gradients_and_layouts(session):
    x = tf.placeholder(tf.float32, [2, 12, 12, 3])
    y = tf.nn.max_pool(cnn_features := tf.layers.conv2d(x, 4, 3, dilation_rate=2), 5, 2, "SAME")
    y = tf.nn.depthwise_conv2d(y, tf.get_variable("filter", [2, 2, 4, 1]), [1, 2, 2, 1], "SAME")
    z = tf.pad(cnn_features[:, ::-2, 1::3], [[0, 0], [1, 2], [1, 0], [0, 0]], "REFLECT")
    patches = tf.extract_image_patches(x, [1, 3, 2, 1], [1, 1, 2, 1], [1, 1, 1, 1], "VALID")
    loss = tf.reduce_sum(y * y) + tf.reduce_mean(tf.cumsum(z, 1) ** 2) + tf.reduce_mean(tf.gather(x, [3, 0, 3], axis=2))
    compare(session, [patches, *tf.gradients(loss, [x, *tf.trainable_variables()])], {x: normal(2, 12, 12, 3)})


def test_numbers_of_every_kind(session):
    x, n = tf.placeholder(tf.float32, [4]), tf.placeholder(tf.int32, [4])
    z = tf.complex(x, x + 1)
    fetches = [
        *(tf.cast(x * 3e9, dtype) for dtype in (tf.int32, tf.int64, tf.bool)),
        *(n // 3, n % -3, tf.bitwise.right_shift(n, 20 * n), tf.cast(n, tf.uint8), tf.bitcast(n, tf.int8)),
        *(tf.exp(z) * tf.conj(z), tf.cast(x, tf.float16) * 3, tf.where([True, False, False, True], x, -x)),
        tf.dynamic_stitch([[1, 0, 1, 1]], [x]),
        *tf.nn.top_k(x, 2),
    ]
    compare(session, fetches, {x: np.float32([0.5, -1, 0, 2]), n: np.int32([-7, 0, 1, 8])})


def test_an_rnn_is_one_loop(session):
    x, lengths = tf.placeholder(tf.float32, [None, None, 3]), tf.placeholder(tf.int32, [None])
    outputs, state = tf.nn.dynamic_rnn(tf.nn.rnn_cell.LSTMCell(4), x, lengths, dtype=tf.float32)
    feeds = ({x: normal(2, 6, 3), lengths: np.int32(each)} for each in ([6, 2], [0, 3]))
    counts = operations(compare(session, [outputs, state.h], *feeds))
    assert (counts["while"], counts["dot_general"], counts["gather"], counts["scatter"]) == (1, 1, 0, 0)


def test_branches_and_loops_within_each_other(session):
    n = tf.placeholder(tf.int32, [])
    table = tf.constant([5, 6, 7])

    def collatz_steps(start):
        step = lambda n, count: (tf.cond(tf.equal(n % 2, 0), lambda: n // 2, lambda: 3 * n + 1), count + 1)  # noqa: E731
        return tf.while_loop(lambda n, count: tf.not_equal(n, 1), step, (start, 0))[1]

    # At zero the loop would never end, and the index would be out of range.
    total = tf.cond(n > 0, lambda: tf.map_fn(collatz_steps, n + tf.range(3)), lambda: tf.zeros(3, tf.int32))
    chosen = tf.case([(n > 3, lambda: -n), (n > 0, lambda: tf.gather(table, n - 1))], lambda: n)
    compare(session, [total, chosen], *({n: np.int32(each)} for each in (27, 3, 0)))


def test_a_failed_check_is_a_result(session):
    i, limit = tf.placeholder(tf.int32, [2]), tf.placeholder(tf.int32, [])
    with tf.control_dependencies([tf.assert_less(limit, 9)]):
        y = tf.gather([1.0, 2.0, 3.0], i)
    found = tf.while_loop(lambda j: tf.gather([0, 2, 4], j) < limit, lambda j: j + 1, [0])
    text, _, results = exported(session, [y, found], {i: [0, 0], limit: 0})
    calls = [([2, 0], 3), ([3, 0], 3), ([2, 0], 9), ([2, 0], 5)]
    answers = in_jax(text, *([np.int32(a), np.int32(b)] for a, b in calls))
    assert results[-1] == "checks_passed" and [answer[-1] for answer in answers] == [True, False, False, False]
    assert (answers[0][0].tolist(), answers[0][1]) == ([3, 1], 2)


def test_random_numbers_are_those_of_the_sessions_steps(session):
    y = tf.random_uniform([5], seed=3) + tf.random_normal([5], seed=4)
    text, arguments, _ = exported(session, [y], {})
    assert arguments == ["random_step"]
    for got in in_jax(text, [np.uint64(0)], [np.uint64(1)]):
        assert_same(got, [session.run(y)])


def test_a_branch_that_constants_rule_out_may_hold_anything(session):
    x, count = tf.placeholder(tf.float32, [2]), tf.Variable(2.0)
    training = tf.placeholder_with_default(False, [])
    y = tf.cond(training, lambda: tf.unique(x)[0] + count.assign_add(1), lambda: x * count)
    assert "select" not in operations(compare(session, [y], {x: normal(2)}))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: tf.unique(x, name="u")[0], r"Unique cannot be exported.*in node 'u'"),
        (lambda x: tf.Variable(0.0).assign(x[0], name="a"), r"Assign cannot be exported. It changes a variable.*'a'"),
        (lambda x: tf.zeros(tf.cast(x, tf.int32), name="z"), r"Fill cannot be exported. A size .* depends on the data"),
        (lambda x: tf.cond(x[0] > 0, lambda: x, lambda: x[1:]), r"Merge cannot be exported.*shapes \[1\] and \[2\]"),
        (
            lambda x: tf.while_loop(lambda y: y[0] > 0, lambda y: tf.tile(y, [2]), [x], [tf.TensorShape([None])]),
            r"While cannot be exported. The shape of its variable 0 changes",
        ),
        (lambda x: tf.constant("text"), r"Output 'y' cannot be exported: StableHLO has no string tensors"),
    ],
)
def test_what_cannot_be_exported_is_named(command, session, function, message):
    x = tf.placeholder(tf.float32, [2])
    y = function(x)
    session.run(tf.global_variables_initializer())
    write_saved_model("saved", session, {"serving_default": ({"x": x}, {"y": y})})
    Path("model.mlir").write_text("earlier")
    assert re.match(f"saved: {message}", command.error("export --stablehlo saved -o model.mlir"))
    assert Path("model.mlir").read_text() == "earlier"


def test_mistakes(command):
    write_identity("text.pb", tf.string)
    for arguments, message in {
        "model -o m": "Input 'rows' has shape [?, 3]. Complete it with --shape or --extent",
        "model --shape rows=2,4 -o m": "Input 'rows' must have shape [?, 3], not [2, 4]",
        f"model --extent {2**64} -o m": "less than 2**63",
        "text.pb --shape x=1 -o m": "StableHLO has no string tensors",
        "graph.pb --fetch y --extent 1 -o m": "--checkpoint",
        "constant.pb --extent 1 -o constant.pb": "would replace one of the inputs",
    }.items():
        assert message in command.error(f"export --stablehlo {arguments}")
    assert "--stablehlo" in command.error("export model -o m")


def test_names_stay_text(command, session):
    x = tf.placeholder(tf.float32, [1])
    write_saved_model("saved", session, {"serving_default": ({'a"} \\\né': x}, {"y": -x})})
    assert in_jax(command.text("export --stablehlo saved -o -"), [np.float32([1])])[0][0] == -1


def export_scan(tf, folder):
    x = tf.placeholder(tf.float32, [None, 2])
    with tf.Session() as session:
        tf.saved_model.simple_save(session, folder, {"x": x}, {"y": tf.scan(tf.add, x)})


def test_tensorflows_own_loops_and_arrays(command):
    in_tensorflow(export_scan, str(Path("scan").absolute()))
    assert "TensorArrayV3" in command.json("inspect scan --json")["meta_graphs"][0]["ops"]
    [[sums, passed]] = in_jax(command.text("export --stablehlo scan --extent 3 -o -"), [PRODUCT[[0, 1, 0]]])
    assert passed and sums.tolist() == PRODUCT[[0, 1, 0]].cumsum(0).tolist()


def rearranged(x, random):
    """One of the ops that only move elements, with arguments that suit x."""
    dims = x.shape.as_list()
    axis = int(random.integers(len(dims)))
    extent, before = dims[axis], (slice(None),) * axis
    start, step = int(random.integers(extent)), int(random.choice([1, 2, 3, -1, -2]))
    factor = int(random.choice([n for n in range(1, extent + 1) if extent % n == 0]))
    choices = [
        lambda: tf.transpose(x, random.permutation(len(dims))),
        lambda: tf.reshape(x, [*dims[:axis], factor, -1] if axis < 3 else [-1, extent]),
        lambda: x[(*before, slice(start, None, step))],
        lambda: tf.pad(x, random.integers(0, 2, [len(dims), 2])),
        lambda: tf.tile(x, [2 if i == axis else 1 for i in range(len(dims))]),
        lambda: tf.concat([x, -x[(*before, slice(start, None))]], axis),
        lambda: tf.reduce_sum(x, axis, keepdims=True),
        lambda: tf.gather(x, random.integers(0, extent, 3), axis=axis),
        lambda: x[(*before, slice(start, None))] + x[(*before, slice(extent - start))],
    ]
    return choices[random.integers(len(choices))]()


def test_random_layouts(session):
    random = np.random.default_rng(0)
    x = tf.placeholder(tf.float32, [4, 6, 3])
    fetches = []
    for _ in range(12):
        y = x
        for _ in range(4):
            y = rearranged(y, random)
        fetches += [y, tf.convert_to_tensor(tf.gradients(y * y, x)[0])]
    compare(session, fetches, {x: integers(4, 6, 3).astype(np.float32)})
