"""Cells and the loops over them."""

import copy
from importlib import import_module

import numpy as np
import pytest

import tensormill
from recorded import error_of, evaluate, load_weights, numbers, recorded, variables, with_gradients

LENGTHS = [3, 0, 2]


def sequences(tf):
    x = tf.placeholder(tf.float32, [None, None, 2])
    return x, {x: numbers(3, 4, 2)}


def new_style(tf):
    class Leaky(tf.nn.rnn_cell.RNNCell):
        state_size = output_size = 2

        def call(self, inputs, state):
            state = state / 2 + tf.matmul(inputs, tf.get_variable("w", [inputs.shape[1], 2]))
            return state, state

    return Leaky()


def old_style(tf):
    class Old(tf.nn.rnn_cell.RNNCell):
        state_size = output_size = 2

        def __init__(self):
            pass

        def __call__(self, inputs, state, scope=None):
            with tf.variable_scope(scope or "old"):
                state = tf.tanh(state + inputs * tf.get_variable("w", [2]))
            return state, state

    return Old()


CELLS = {
    "basic": lambda tf, r: r.BasicRNNCell(2, activation="relu"),
    "gru": lambda tf, r: r.GRUCell(2, name="mine"),
    "basic_lstm": lambda tf, r: r.BasicLSTMCell(2, forget_bias=0.5),
    "flat_lstm": lambda tf, r: r.BasicLSTMCell(2, state_is_tuple=False),
    "full_lstm": lambda tf, r: r.LSTMCell(3, True, cell_clip=0.2, num_proj=2, proj_clip=0.03),
    "sharded_lstm": lambda tf, r: r.LSTMCell(2, num_proj=1, num_unit_shards=2, num_proj_shards=2),
    "multi": lambda tf, r: r.MultiRNNCell([r.GRUCell(2), r.DropoutWrapper(r.LSTMCell(1))]),
    "flat_multi": lambda tf, r: r.MultiRNNCell([r.GRUCell(2), r.BasicRNNCell(1)], state_is_tuple=False),
    "shared_multi": lambda tf, r: r.MultiRNNCell([r.GRUCell(2)] * 2),
    "residual": lambda tf, r: r.DeviceWrapper(r.ResidualWrapper(r.BasicRNNCell(2)), "/cpu:0"),
    "new_style": lambda tf, r: new_style(tf),
    "old_style": lambda tf, r: r.MultiRNNCell([old_style(tf)]),
    "block_lstm": lambda tf, r: r.LSTMBlockCell(2, use_peephole=True),
    "block_gru": lambda tf, r: r.GRUBlockCellV2(2),
    "layer_norm": lambda tf, r: r.LayerNormBasicLSTMCell(3),
    "no_layer_norm": lambda tf, r: r.LayerNormBasicLSTMCell(2, layer_norm=False),
    "nas": lambda tf, r: r.NASCell(2, num_proj=1, use_bias=True),
    "projections": lambda tf, r: r.OutputProjectionWrapper(r.InputProjectionWrapper(r.GRUCell(2), 3, tf.tanh), 1),
}


@recorded(cases=CELLS, rtol=1e-3)
def test_cell_in_a_loop(tf, make):
    cell, (x, feeds) = make(tf, tf.contrib.rnn), sequences(tf)
    results = tf.nn.dynamic_rnn(cell, x, tf.placeholder_with_default(LENGTHS, [None]), dtype=tf.float32)
    return cell.state_size, cell.output_size, with_gradients(tf, results, feeds, [x])


@recorded(cases={name: CELLS[name] for name in ("basic_lstm", "multi", "new_style", "old_style")})
def test_cell_written_out(tf, make):
    inputs = tf.unstack(numbers(3, 3, 2))
    return with_gradients(tf, tf.nn.static_rnn(make(tf, tf.contrib.rnn), inputs, None, tf.float32, LENGTHS))


@recorded
def test_scopes_and_sharing(tf):
    r, x = tf.nn.rnn_cell, tf.zeros([1, 2, 3])
    cell = r.MultiRNNCell([r.GRUCell(2), new_style(tf)])
    twin = copy.deepcopy(cell)
    for each, scope in (cell, "a"), (cell, "b"), (twin, "c"):
        tf.nn.dynamic_rnn(each, x, dtype=tf.float32, scope=scope)
    for reuse in False, True:
        with tf.variable_scope("model", reuse=reuse):
            tf.nn.dynamic_rnn(r.LSTMCell(2), x, dtype=tf.float32)
    for each in r.BasicRNNCell(3), r.BasicRNNCell(3), r.BasicRNNCell(3, reuse=True):
        each(x[0], x[0])
    new_style(tf)(x[0], x[0, :, :2], scope="given")
    clash = error_of(lambda: tf.nn.dynamic_rnn(r.LSTMCell(2), x, dtype=tf.float32, scope="model/rnn"), "already exists")
    return variables(tf), sorted({v.name for v in cell.trainable_weights}), clash


@recorded
def test_initial_biases(tf):
    tf.nn.dynamic_rnn(tf.nn.rnn_cell.GRUCell(2), tf.zeros([1, 1, 1], tf.float64), dtype=tf.float64)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        return variables(tf), session.run(tf.global_variables()[1::2])


@recorded(cases={"whole": None, "ragged": LENGTHS, "empty": [0, 0, 0]})
def test_bidirectional(tf, lengths):
    r, x = tf.contrib.rnn, tf.constant(numbers(3, 3, 2))
    state = tf.constant(numbers(3, 1))
    return with_gradients(
        tf,
        [
            tf.nn.bidirectional_dynamic_rnn(r.GRUCell(1), r.GRUCell(1), x, lengths, state, -state, time_major=True),
            tf.nn.static_bidirectional_rnn(
                r.GRUCell(1), r.GRUCell(1), tf.unstack(x), None, state, tf.float32, lengths, "s"
            ),
        ],
    )


@recorded
def test_stacks(tf):
    def cells():
        return [r.BasicRNNCell(2), r.BasicRNNCell(1)]

    r, x = tf.contrib.rnn, tf.constant(numbers(3, 3, 2))
    options = {"dtype": tf.float32, "sequence_length": LENGTHS}
    dynamic = r.stack_bidirectional_dynamic_rnn(cells(), cells(), x, **options)
    return with_gradients(tf, [dynamic, r.stack_bidirectional_rnn(cells(), cells(), tf.unstack(x), **options)])


@recorded
def test_fused_cells(tf):
    r, x = tf.contrib.rnn, tf.constant(numbers(3, 3, 2))
    fused, options = r.LSTMBlockFusedCell(2, use_peephole=True), {"dtype": tf.float32, "sequence_length": LENGTHS}
    results = [
        fused(x, **options),
        fused(x, initial_state=(x[0], x[1])),
        r.TimeReversedFusedRNN(r.LSTMBlockFusedCell(1))(x, **options),
        r.FusedRNNCellAdaptor(r.GRUCell(1))(x, **options),
        r.FusedRNNCellAdaptor(r.GRUCell(1), use_dynamic_rnn=True)(tf.unstack(x), scope="list", **options),
    ]
    return with_gradients(tf, results)


@recorded(cases={"clipped": 0.1, "negative": -1.0})
def test_block_cell_clips_its_memory(tf, limit):
    """TensorFlow's gradient of this cell ignores the clipping, so it is not compared."""
    cell = tf.contrib.rnn.LSTMBlockCell(2, cell_clip=limit)
    return evaluate(tf, tf.nn.dynamic_rnn(cell, tf.constant(numbers(2, 3, 2)), dtype=tf.float32))


@recorded
def test_nested_inputs_and_outputs(tf):
    class Pair(tf.nn.rnn_cell.RNNCell):
        state_size = tf.TensorShape([2, 1])
        output_size = 2, tf.TensorShape([2, 1])

        def call(self, inputs, state):
            return (inputs["a"] * 2, state), state + inputs["b"]

    inputs = {"a": tf.constant(numbers(3, 3, 2)), "b": tf.constant(numbers(3, 3, 2, 1))}
    return with_gradients(tf, tf.nn.dynamic_rnn(Pair(), inputs, LENGTHS, dtype=tf.float32), inputs=[inputs["b"]])


@recorded
def test_raw_rnn(tf):
    cell, x = tf.nn.rnn_cell.LSTMCell(2), tf.constant(numbers(4, 3, 2))

    def loop_fn(time, output, state, total):
        if output is None:
            return time >= LENGTHS, x[0], cell.zero_state(3, tf.float32), None, tf.zeros([])
        return time >= LENGTHS, x[time] + output, state, output, total + tf.reduce_sum(output)

    emitted, state, total = tf.nn.raw_rnn(cell, loop_fn)
    return variables(tf), evaluate(tf, [emitted.stack(), state, total])


@recorded
def test_state_saving(tf):
    class Saver:
        def state(self, name):
            return tf.identity(saved[name])

        def save_state(self, name, value):
            return tf.assign(saved[name], value)

    saved = {name: tf.Variable(tf.zeros([1, 2]), trainable=False) for name in "ch"}
    inputs = tf.unstack(numbers(2, 1, 2))
    outputs, _ = tf.nn.static_state_saving_rnn(tf.nn.rnn_cell.LSTMCell(2), inputs, Saver(), ("c", "h"))
    with tf.Session() as session:
        load_weights(tf, session)
        return [session.run(outputs[-1]) for _ in range(2)]


@recorded
def test_inner_names_that_programs_import(tf):
    paths = "python.ops.rnn", "python.ops.rnn_cell_impl", "contrib.rnn.python.ops.core_rnn_cell"
    rnn, impl, core = (import_module(f"{tf.__name__}.{path}") for path in paths)
    x = tf.constant(numbers(1, 2, 3))
    results = rnn._transpose_batch_time(x), impl._zero_state_tensors((1, 2), 3, tf.int32), core._linear(x[0], 2, True)
    is_layer = isinstance(impl.GRUCell(1), impl.LayerRNNCell)
    return evaluate(tf, results), is_layer, error_of(lambda: impl.assert_like_rnncell("mine", x), "mine")


@recorded
def test_gradients_inside_other_control_flow(tf):
    cell, x = tf.nn.rnn_cell.LSTMCell(2), tf.constant(numbers(2, 3, 3, 2))

    def run(inputs):
        return tf.nn.dynamic_rnn(cell, inputs, LENGTHS, dtype=tf.float32)[0]

    chosen = tf.cond(tf.placeholder_with_default(True, []), lambda: run(x[0]), lambda: x[1])
    return with_gradients(tf, [chosen, tf.map_fn(run, x)], inputs=[x])


@recorded
def test_refusals(tf):
    r, x = tf.nn.rnn_cell, tf.zeros([1, 2, 3])
    actions = [
        lambda: tf.nn.dynamic_rnn(r.GRUCell(2), x),
        lambda: tf.nn.dynamic_rnn(object(), x, dtype=tf.float32),
        lambda: tf.nn.dynamic_rnn(r.GRUCell(2), x[0], dtype=tf.float32),
        lambda: tf.nn.dynamic_rnn(r.GRUCell(2), tf.placeholder(tf.float32, [1, 2, None]), dtype=tf.float32),
        lambda: tf.nn.dynamic_rnn(r.GRUCell(2), x, [[1]], dtype=tf.float32),
        lambda: tf.nn.static_rnn(r.GRUCell(2), x, dtype=tf.float32),
        lambda: tf.nn.static_rnn(r.GRUCell(2), [], dtype=tf.float32),
        lambda: r.MultiRNNCell([]),
        lambda: r.MultiRNNCell([r.LSTMCell(1)], state_is_tuple=False),
        lambda: r.DropoutWrapper(r.GRUCell(1), output_keep_prob=1.5),
        lambda: r.DropoutWrapper(r.GRUCell(1), 0.5, variational_recurrent=True, dtype=tf.float32),
    ]
    return [error_of(action) for action in actions]


@pytest.mark.parametrize("variational", [False, True])
def test_dropout_masks(variational):
    tf = tensormill

    class Echo(tf.nn.rnn_cell.RNNCell):
        state_size, output_size = tf.nn.rnn_cell.LSTMStateTuple(400, 400), 400

        def call(self, inputs, state):
            return inputs, tf.nn.rnn_cell.LSTMStateTuple(tf.ones_like(inputs), tf.ones_like(inputs))

    keep = tf.placeholder(tf.float32, [])
    cell = tf.nn.rnn_cell.DropoutWrapper(Echo(), keep, 0.5, 0.25, variational, 400, tf.float32, seed=1)
    outputs, (c, h) = evaluate(tf, tf.nn.dynamic_rnn(cell, tf.ones([2, 3, 400]), dtype=tf.float32), {keep: 0.5})
    assert (c == 1).all()
    for dropped in outputs, h:
        assert set(np.unique(dropped)) == {0, 4}
        assert dropped.mean() == pytest.approx(1, abs=0.3)
    assert (outputs[0, 0] == outputs[0, 1]).all() == variational


def test_lengths_of_another_batch_are_refused():
    tf, lengths = tensormill, tensormill.placeholder(tensormill.int32, [None])
    outputs, _ = tf.nn.dynamic_rnn(tf.nn.rnn_cell.GRUCell(2), tf.ones([3, 2, 1]), lengths, dtype=tf.float32)
    with pytest.raises(tf.errors.InvalidArgumentError):
        evaluate(tf, outputs, {lengths: [1, 2]})
