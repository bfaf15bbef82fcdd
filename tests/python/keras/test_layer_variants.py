"""What the table of stored models cannot show: noise, variants that TensorFlow 1.14 lacks, and errors."""

import numpy as np
import pytest
from layer_cases import through_json

import tensormill
from recorded import numbers
from tensormill import keras
from tensormill.keras import backend, layers

# Noise.


@pytest.mark.parametrize(
    ("make", "mean", "deviation"),
    [
        (lambda: layers.GaussianNoise(0.5), 1, 0.5),
        (lambda: layers.GaussianDropout(0.2), 1, 0.5),
        (lambda: layers.Dropout(0.5), 1, 1),
    ],
)
def test_noise_has_its_moments_only_in_training(make, mean, deviation):
    tensormill.set_random_seed(1)
    output = backend.function([backend.learning_phase()], make()(tensormill.ones([100, 100])))
    assert (output([0]) == 1).all()
    np.testing.assert_allclose([output([1]).mean(), output([1]).std()], [mean, deviation], atol=0.03)


def test_alpha_dropout_keeps_unit_moments():
    x = np.random.RandomState(0).normal(size=(200, 200)).astype(np.float32)
    y = backend.eval(layers.AlphaDropout(0.3, seed=1)(x, training=True))
    dropped = np.unique(y, return_counts=True)[1].max() / y.size
    np.testing.assert_allclose([y.mean(), y.std(), dropped], [0, 1, 0.3], atol=0.02)


def test_spatial_dropout_takes_whole_channels_that_come_first():
    layer = through_json(layers, layers.SpatialDropout2D(0.5, "channels_first", seed=1))
    y = backend.eval(layer(tensormill.ones([4, 4, 2, 3]), training=True))
    assert set(y.flat) == {0, 2} and (y == y[:, :, :1, :1]).all()


class Subclassed(layers.SimpleRNNCell):
    """Has a `call` of its own, so its product with the input stays in the loop."""

    def call(self, inputs, states, training=None):
        return super().call(inputs, states, training)


@pytest.mark.parametrize("cell", [layers.SimpleRNNCell, Subclassed])
def test_all_steps_of_a_sequence_share_their_dropout_masks(cell):
    tensormill.set_random_seed(1)
    x, options = tensormill.ones([4, 3, 8]), {"kernel_initializer": "identity", "recurrent_initializer": "zeros"}
    outputs = layers.RNN(cell(8, None, dropout=0.5, **options), True)(x)
    run = backend.function([backend.learning_phase()], outputs)
    first, second = run([1]), run([1])
    assert set(first.flat) == {0, 2} and (first == first[:, :1]).all() and (first != second).any()
    assert (run([0]) == 1).all()
    options = {"kernel_initializer": "zeros", "recurrent_initializer": "identity", "recurrent_dropout": 0.5}
    doubled = backend.eval(layers.RNN(cell(8, None, **options), True)(x, x[:, 0], training=True))
    assert set(doubled[:, -1].flat) == {0, 8} and (doubled[:, 1:] == 2 * doubled[:, :-1]).all()


@pytest.mark.parametrize(
    "make",
    [
        lambda **rates: layers.LSTM(2, **rates),
        lambda **rates: layers.GRU(2, **rates),
        lambda **rates: layers.GRU(2, reset_after=True, implementation=2, **rates),
        lambda **rates: layers.ConvLSTM2D(2, 1, **rates),
    ],
)
def test_gates_that_drop_next_to_nothing_compute_the_same(make):
    layer = make(dropout=1e-7, recurrent_dropout=1e-7)
    x = numbers(*[2] * (5 if isinstance(layer, layers.ConvLSTM2D) else 3))
    trained, inferred = backend.batch_get_value([layer(x, training=True), layer(x, training=False)])
    np.testing.assert_allclose(trained, inferred, atol=1e-5)


# Variants that TensorFlow 1.14 lacks, cannot store, or cannot run on a CPU.


@pytest.mark.parametrize("name", ["Attention", "AdditiveAttention"])
def test_masked_causal_attention(name):
    query, value = numbers(2, 3, 2), numbers(2, 3, 2, seed=1)
    query[0, 2] = value[1, 1] = 0
    layer = through_json(layers, getattr(layers, name)(True, causal=True))
    output = layer([layers.Masking()(query), layers.Masking()(value)])
    scale = np.full(layer.scale.shape, 1.5, np.float32)
    layer.set_weights([scale])
    pairs = query[:, :, None], value[:, None]
    weights = np.exp((scale * (np.multiply(*pairs) if name == "Attention" else np.tanh(np.add(*pairs)))).sum(-1))
    weights *= np.tri(3) * value.any(-1)[:, None]
    np.testing.assert_allclose(
        backend.eval(output), weights / weights.sum(-1, keepdims=True) @ value * query.any(-1)[..., None], atol=1e-6
    )
    np.testing.assert_array_equal(backend.eval(output._keras_mask), query.any(-1))


def test_sparse_kernel_lists_the_weights_of_the_dense_one():
    x = tensormill.constant(numbers(2, 4, 3, 2))
    dense, sparse = (layers.LocallyConnected2D(2, 2, padding="same", implementation=kind) for kind in (2, 3))
    outputs = dense(x), sparse(x)
    counts = backend.eval(backend.gradients(outputs[0], dense.kernel)[0]).reshape(24, -1) != 0
    sparse.set_weights([dense.get_weights()[0].reshape(24, -1).T[counts.T], dense.get_weights()[1]])
    np.testing.assert_allclose(*backend.batch_get_value(outputs), atol=1e-6)


@pytest.mark.parametrize(
    "make",
    [
        lambda layout: layers.ConvLSTM2D(2, 2, data_format=layout),
        lambda layout: layers.TimeDistributed(layers.UpSampling2D(2, layout, "bilinear")),
    ],
)
def test_channels_first_is_the_transpose(make):
    x, last, first = numbers(2, 2, 3, 4, 2), make("channels_last"), through_json(layers, make("channels_first"))
    outputs = last(x), first(np.moveaxis(x, -1, 2))
    first.set_weights(last.get_weights())
    expected, found = backend.batch_get_value(outputs)
    np.testing.assert_allclose(np.moveaxis(found, -3, -1), expected, atol=1e-6)


def test_dense_takes_a_sparse_input():
    x, layer = np.float32([[0, 2, 0], [1, 0, 0]]), layers.Dense(2)
    np.testing.assert_allclose(*backend.batch_get_value([layer(x), layer(tensormill.sparse.from_dense(x))]), atol=1e-6)


def test_subclass_keeps_its_own_attributes_whatever_their_names():
    class Own(layers.Dense):
        def __init__(self):
            self.last_activation = "none yet"
            super().__init__(1, "relu")

    assert (Own().last_activation, Own().activation) == ("none yet", keras.activations.relu)


def test_wrapped_layer_gets_its_first_weights():
    layer = layers.TimeDistributed(layers.Embedding(2, 1, weights=[np.float32([[3], [4]])]))
    assert backend.eval(layer(np.int32([[[1], [0]]]))).ravel().tolist() == [4, 3]


@pytest.mark.parametrize(("wrapper", "inner", "rows"), [("TimeDistributed", "Dense", 6), ("Bidirectional", "GRU", 2)])
def test_wrapped_layer_is_penalised_once_for_its_activity(wrapper, inner, rows):
    layer = getattr(layers, wrapper)(getattr(layers, inner)(2, activity_regularizer="l2"))
    output, *losses = backend.batch_get_value([layer(numbers(2, 3, 2)), *layer.losses])
    np.testing.assert_allclose(sum(losses), 0.01 * (output**2).sum() / rows, rtol=1e-5)


def test_both_directions_keep_their_states():
    summing = layers.SimpleRNN(1, None, kernel_initializer="ones", recurrent_initializer="ones", stateful=True)
    model, x = keras.Sequential([layers.Bidirectional(summing, batch_input_shape=(1, 2, 1))]), np.ones([1, 2, 1])
    assert [model.predict(x).tolist() for _ in range(2)] == [[[2, 2]], [[4, 4]]]
    model.reset_states()
    assert model.predict(x).tolist() == [[2, 2]]


# Errors.


def of_shapes(*shapes):
    tensors = [keras.Input(shape) for shape in shapes]
    return tensors if len(tensors) > 1 else tensors[0]


ERRORS = [
    ("Dense", [2], [[3, None]], "channel dimension"),
    ("Conv2D", [2, 2], [[3, 3]], "expected ndim=4"),
    ("Conv2D", [2, 5], [[3, 3, 1]], r"\b5\b"),
    ("MaxPooling1D", [5], [[3, 1]], r"\b5\b"),
    ("LocallyConnected1D", [2, 5], [[3, 1]], "exceeds its input"),
    ("LocallyConnected1D", [2, 2], [[None, 1]], "whole shape"),
    ("Reshape", [[2, -1]], [[3]], r"shape \(3,\) the shape \(2, -1\)"),
    ("Permute", [[2, 1]], [[3]], "expected ndim=3"),
    ("PReLU", [], [[None, 2]], "each extent"),
    ("BatchNormalization", [3], [[2]], "Invalid axis"),
    ("LayerNormalization", [], [[None]], "undefined `axis`"),
    ("Add", [], [[2], [3]], r"broadcast together, but got the shapes \(\?, 2\), \(\?, 3\)"),
    ("Add", [], [[2]], "a list of at least 2"),
    ("Subtract", [], [[2]] * 3, "exactly 2"),
    ("Concatenate", [], [[2, 1], [3, 1]], "matching shapes"),
    ("Dot", [1], [[2], [3]], "equal extents"),
    ("Attention", [], [[2, 3], [2, 4]], "features of a query"),
    ("LSTM", [2], [[3]], "expected ndim=3"),
    ("LSTM", [2], [[3, None]], "how many features"),
    ("LSTM", [2], [[3, 1], [2], [3]], r"states of the shapes \(\?, 2\), \(\?, 2\), but was given \(\?, 2\), \(\?, 3\)"),
    ("DenseFeatures", [[tensormill.feature_column.numeric_column("x")]], [[3]], "dictionary"),
]


@pytest.mark.parametrize(("name", "arguments", "shapes", "phrase"), ERRORS)
def test_wrong_shape_names_the_layer(name, arguments, shapes, phrase):
    with pytest.raises(ValueError, match=phrase) as raised:
        getattr(layers, name)(*arguments, name="culprit")(of_shapes(*shapes))
    assert "culprit" in str(raised.value) and len(str(raised.value)) < 400


@pytest.mark.parametrize(("option", "phrase"), [("stateful", "its batch size"), ("unroll", "time dimension")])
def test_recurrent_options_need_known_extents(option, phrase):
    with pytest.raises(ValueError, match=f"culprit.*{phrase}"):
        layers.GRU(2, name="culprit", **{option: True})(of_shapes([None, 1]))


@pytest.mark.parametrize("wrap", [lambda layer: layer, layers.Bidirectional])
def test_second_input_must_have_the_features_of_the_first(wrap):
    layer = wrap(layers.GRU(2, name="culprit"))
    assert layer(of_shapes([3, 2])).shape[1:] == layer(of_shapes([5, 2])).shape[1:]
    with pytest.raises(ValueError, match=r"culprit.*axis 2"):
        layer(of_shapes([3, 4]))
