"""Keras's cells in `tf.nn.dynamic_rnn`, users' own cells, and states."""

import numpy as np
import pytest

import tensormill
from recorded import numbers, recorded

keras = tensormill.keras  # Not imported, so that this file loads where its answers are recorded.
backend, layers = keras.backend, keras.layers


CELLS = {
    "SimpleRNNCell": lambda tf: tf.keras.layers.SimpleRNNCell(2),
    "GRUCell": lambda tf: tf.keras.layers.GRUCell(2),
    "LSTMCell": lambda tf: tf.keras.layers.LSTMCell(2),
    "PeepholeLSTMCell": lambda tf: tf.keras.experimental.PeepholeLSTMCell(2),
    "stack": lambda tf: tf.keras.layers.StackedRNNCells([tf.keras.layers.LSTMCell(3), tf.keras.layers.GRUCell(2)]),
    "own": lambda tf: running_sum(tf)(),
}


def running_sum(tf):
    class RunningSum(tf.keras.layers.AbstractRNNCell):
        state_size = output_size = 3

        def call(self, inputs, states, constants=(0.5,)):
            total = inputs + states[0] * constants[0]
            return total, [total]

    return RunningSum


def with_set_weights(tf, layer, results):
    with tf.Session() as session:
        for seed, weight in enumerate(layer.weights):
            weight.load(numbers(*weight.shape.as_list(), seed=seed), session)
        return session.run(results)


@recorded(cases=CELLS)
def test_cell_in_dynamic_rnn(tf, make):
    cell = make(tf)
    return with_set_weights(tf, cell, tf.nn.dynamic_rnn(cell, tf.constant(numbers(2, 3, 3)), [3, 1], dtype=tf.float32))


def test_cells_in_the_wrappers_of_tf_nn():
    nn, x, cells = tensormill.nn, tensormill.constant(numbers(2, 3, 3)), [layers.LSTMCell(2), layers.GRUCell(2)]
    wrapped = nn.rnn_cell.MultiRNNCell([nn.rnn_cell.DropoutWrapper(cell) for cell in cells])
    outputs = nn.dynamic_rnn(wrapped, x, dtype="float32")[0], layers.RNN(cells, True)(x)
    np.testing.assert_allclose(*backend.batch_get_value(outputs), atol=1e-6)


def test_both_directions_have_the_functions_that_the_user_gave():
    def make(**options):
        return layers.GRU(2, lambda x: x * 2, lambda x: x * 3, **options)

    given = layers.Bidirectional(make(), backward_layer=make(go_backwards=True))
    for wrapper in layers.Bidirectional(make()), keras.models.clone_model(keras.Sequential([given])).layers[0]:
        for layer in wrapper.forward_layer, wrapper.backward_layer:
            assert (layer.activation(1), layer.recurrent_activation(1)) == (2, 3)


@recorded
def test_cell_of_tf_nn_in_a_layer(tf):
    layer = tf.keras.layers.RNN(tf.nn.rnn_cell.LSTMCell(2), return_state=True)
    return with_set_weights(tf, layer, layer(tf.constant(numbers(2, 3, 3))))


@pytest.mark.parametrize("wrap", [lambda layer: layer, lambda layer: layers.Bidirectional(layer, "ave")])
def test_constants_survive_a_config(wrap):
    cell = running_sum(tensormill)
    x, factor = keras.Input([2, 3]), keras.Input([3])
    model = keras.Model([x, factor], wrap(layers.RNN(cell()))(x, constants=[factor]))
    loaded = keras.models.model_from_json(model.to_json(), {"RunningSum": cell})
    np.testing.assert_array_equal(
        backend.eval(loaded([tensormill.ones([1, 2, 3]), np.float32([[1, 2, 3]])])), [[2, 3, 4]]
    )


def test_cell_with_nested_inputs_and_outputs():
    class Pair(layers.Layer):
        state_size = output_size = (1, tensormill.TensorShape([2, 2]))

        def call(self, inputs, states):
            totals = inputs[0] + states[0], inputs[1] + states[1]
            return totals, totals

    inputs = numbers(2, 3, 1), numbers(2, 3, 2, 2)
    outputs = backend.batch_get_value(layers.RNN(Pair(), True)(inputs))
    for x, y in zip(inputs, outputs, strict=True):
        np.testing.assert_allclose(y, x.cumsum(1), atol=1e-6)


def test_states_are_kept_set_and_reset():
    layer = layers.SimpleRNN(1, None, kernel_initializer="ones", recurrent_initializer="ones", stateful=True)
    output = layer(tensormill.ones([1, 2, 1]))
    step = backend.function([], output, layer.updates)
    assert [step([]), step([]), backend.get_value(layer.states[0])] == [2, 4, 4] and len(layer.weights) == 3
    layer.reset_states(np.array([[10]]))
    assert step([]) == 12
    layer.reset_states()
    assert step([]) == 2


@recorded
def test_first_biases(tf):
    cells = tf.keras.layers.LSTMCell(1, bias_initializer=tf.constant_initializer(3)), tf.keras.layers.CuDNNLSTM(1)
    for cell, shape in (cells[0], (None, 1)), (cells[1], (None, 1, 1)):
        cell.build(shape)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        return session.run([cell.weights[-1] for cell in cells])


def test_positional_arguments_and_attributes_of_a_recurrent_layer():
    layer = layers.GRU(2, "relu", "sigmoid", False, *[None] * 10, 0.25, 0.5, 2, True)
    found = layer.units, layer.use_bias, layer.dropout, layer.implementation, layer.return_sequences
    assert found == (2, False, 0.25, 2, True) and layer.recurrent_activation is keras.activations.sigmoid
