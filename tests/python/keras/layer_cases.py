"""Small models around each Keras layer. This file also loads in TensorFlow 1.14's interpreter, which saves them."""

import functools
import json
import zlib
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from recorded import numbers

ARCHIVE = Path(__file__).resolve().parents[1] / "recorded" / "models" / "keras_layers.tar.xz"
BATCH = 2
FIRST = "channels_first"
VECTOR, SEQUENCE, IMAGE, VOLUME = (3,), (4, 3), (4, 3, 2), (3, 2, 3, 2)
IDS = "ids"  # Stands for the shape of an input of integers.


class Case(NamedTuple):
    apply: object  # From `keras.layers` and the inputs to the outputs.
    shapes: tuple
    is_random: bool = False  # Its training step draws numbers from no fixed seed.


CASES = {}


def model_case(name, apply, *shapes, is_random=False):
    CASES[name] = Case(apply, shapes, is_random)


def case(layer, shapes, *args, masked=False, is_random=False, **kwargs):
    """One layer, on one input or on a list of them."""

    def apply(layers, *inputs):
        inputs = [layers.Masking()(x) if masked else x for x in inputs]
        return getattr(layers, layer)(*args, **kwargs)(inputs if isinstance(shapes, list) else inputs[0])

    arguments = [*map(repr, args), *(f"{key}={value}" for key, value in kwargs.items())]
    name = f"{'masked ' * masked}{layer}({', '.join(arguments)})"
    name += f" on {shapes}" * (name in CASES)
    model_case(name, apply, *(shapes if isinstance(shapes, list) else [shapes]), is_random=is_random)


def build(keras, name, layers=None):
    """A trained matrix comes before each input, so a step shows the gradient by the input too."""
    apply, shapes, _ = CASES[name]
    inputs = [keras.Input((4,) if shape == IDS else shape, BATCH if "stateful" in name else None) for shape in shapes]
    mixed = [
        inputs[at] if shape == IDS else keras.layers.Dense(shape[-1], use_bias=False)(inputs[at])
        for at, shape in enumerate(shapes)
    ]
    return keras.Model(inputs, apply(layers or keras.layers, *mixed))


def without_cudnn(layers):
    """Stands in for `layers`, with the plain ones that compute the same."""
    lstm = functools.partial(layers.LSTM, recurrent_activation="sigmoid")
    gru = functools.partial(layers.GRU, recurrent_activation="sigmoid", reset_after=True)
    return SimpleNamespace(CuDNNLSTM=lstm, CuDNNGRU=gru)


def inputs_of(name):
    """In a masked case, some steps are all zeros: the first and the last, or one between."""
    inputs = []
    for seed, shape in enumerate(CASES[name].shapes):
        x = np.float32([[0, 3, 1, 0], [2, 0, 2, 4]]) if shape == IDS else 2 * numbers(BATCH, *shape, seed=seed)
        if "masked" in name and shape != IDS and len(shape) > 1:
            x[0, 0] = x[0, -1] = x[1, 1 + seed % 2] = 0
        inputs.append(x)
    return inputs


def weights_for(model):
    values = {w.name: numbers(*w.shape.as_list(), seed=zlib.crc32(w.name.encode())) for w in model.weights}
    return [abs(value) if "variance" in name or "renorm" in name else value for name, value in values.items()]


def through_json(layers, layer, **custom_objects):
    return layers.deserialize(json.loads(json.dumps(layers.serialize(layer))), custom_objects)


def digest(values):
    """A few values, and sums in which every place has a weight of its own."""
    flat = np.ravel(values).astype(np.float64)
    return [*flat[:2], *(numbers(2, flat.size) @ flat)]


def behaviour(keras, model, name):
    """Two predictions, and then the loss of a step of gradient descent and what it does to the weights."""
    inputs = inputs_of(name)
    predictions = [model.predict_on_batch(inputs) for _ in range(2)]
    first, second = (each if isinstance(each, list) else [each] for each in predictions)
    found = {"shapes": [list(y.shape) for y in first], "predictions": [digest(y) for y in first]}
    if "stateful" in name:
        found["next predictions"] = [digest(y) for y in second]
    if not CASES[name].is_random:
        model.compile(keras.optimizers.SGD(1.0), "mse")
        before = model.get_weights()
        found["loss"] = float(np.ravel(model.train_on_batch(inputs, [numbers(*y.shape, seed=9) for y in first]))[0])
        steps = [after - before[at] for at, after in enumerate(model.get_weights())]
        # TensorFlow's answer for cuDNN comes from a plain layer, whose kernels have their elements in another order.
        steps = [np.sort(step, None) for step in steps[:-1]] if "CuDNN" in name else steps
        found["steps"] = [digest(step)[-2:] for step in steps]
    return found


# Core layers and activations.
case("Dense", VECTOR, 2, "relu")
case("Dense", SEQUENCE, 2, "softmax", False)
case("Dense", VECTOR, 2, kernel_regularizer="l2", bias_regularizer="l1", activity_regularizer="l1_l2")
case("Dense", VECTOR, 2, kernel_constraint="unit_norm", bias_constraint="non_neg")
case("Dense", VECTOR, 2, trainable=False)
case("Activation", VECTOR, "hard_sigmoid")
case("ActivityRegularization", VECTOR, 0.1, 0.2)
case("Flatten", IMAGE)
case("Flatten", IMAGE, FIRST)
case("Masking", SEQUENCE, masked=True)
case("Permute", IMAGE, (3, 1, 2))
case("RepeatVector", VECTOR, 2)
case("Reshape", IMAGE, (-1, 3))
case("ELU", SEQUENCE, 0.5)
case("LeakyReLU", SEQUENCE)
case("PReLU", SEQUENCE)
case("PReLU", IMAGE, shared_axes=[1, 2])
case("ReLU", SEQUENCE)
case("ReLU", SEQUENCE, 1.0, 0.25, 0.5)
case("Softmax", SEQUENCE, 1)
case("ThresholdedReLU", SEQUENCE, 0.5)
case("Embedding", IDS, 5, 2)
case("Embedding", IDS, 5, 2, embeddings_regularizer="l2", input_length=4)

# Noise.
case("Dropout", SEQUENCE, 0.5, seed=1)
case("Dropout", SEQUENCE, 0.5, (BATCH, 1, 3), 2)
case("SpatialDropout1D", SEQUENCE, 0.5, seed=1)
case("SpatialDropout2D", IMAGE, 0.5, seed=1)
case("SpatialDropout3D", VOLUME, 0.5, seed=1)
case("AlphaDropout", SEQUENCE, 0.25, is_random=True)
case("GaussianDropout", SEQUENCE, 0.25, is_random=True)
case("GaussianNoise", SEQUENCE, 0.25, is_random=True)

# Windows.
case("Conv1D", SEQUENCE, 2, 2, 2, activation="tanh")
case("Conv1D", SEQUENCE, 2, 2, padding="causal", dilation_rate=2)
case("Conv2D", IMAGE, 2, (3, 2), (2, 1), "same")
case("Conv2D", IMAGE, 2, 2, dilation_rate=2, use_bias=False)
case("Conv3D", VOLUME, 2, 2, padding="same")
case("Conv2DTranspose", IMAGE, 2, 3, 2)
case("Conv2DTranspose", IMAGE, 2, 3, (2, 1), "same")
case("Conv2DTranspose", IMAGE, 2, 3, 2, "same", (0, 1))
case("Conv2DTranspose", IMAGE, 2, 2, 3, "valid", (2, 0))
case("Conv2DTranspose", IMAGE, 2, 2, dilation_rate=2)
case("Conv2DTranspose", IMAGE, 2, 2, data_format=FIRST)
case("Conv3DTranspose", VOLUME, 1, 2, 2)
case("Conv3DTranspose", VOLUME, 1, 3, 2, "same", 1)
case("SeparableConv1D", SEQUENCE, 2, 2, 2, depth_multiplier=2)
case("SeparableConv1D", SEQUENCE, 2, 2, padding="causal")
case("SeparableConv2D", IMAGE, 2, 2, padding="same", dilation_rate=2, pointwise_regularizer="l2")
case("DepthwiseConv2D", IMAGE, 2, 2, "same", 2)
case("DepthwiseConv2D", IMAGE, 2, data_format=FIRST, dilation_rate=(2, 1))
for layout in "channels_last", FIRST:
    for implementation in 1, 2:
        case("LocallyConnected1D", (5, 4), 2, 2, 2, data_format=layout, implementation=implementation)
        case("LocallyConnected2D", (4, 3, 3), 2, 2, (2, 1), data_format=layout, implementation=implementation)
case("LocallyConnected2D", IMAGE, 1, (3, 2), (2, 1), "same", implementation=2)
for kind in "Max", "Average":
    case(f"{kind}Pooling1D", SEQUENCE)
    case(f"{kind}Pooling1D", SEQUENCE, 2, 1, "same", FIRST)
    case(f"{kind}Pooling2D", IMAGE, (3, 2), (2, 1), "same")
    case(f"{kind}Pooling3D", VOLUME)
    case(f"Global{kind}Pooling1D", SEQUENCE, masked=kind == "Average")
    case(f"Global{kind}Pooling2D", IMAGE, FIRST)
    case(f"Global{kind}Pooling3D", VOLUME)
case("Cropping1D", SEQUENCE, (1, 0))
case("Cropping2D", IMAGE, ((1, 1), (0, 1)))
case("Cropping3D", VOLUME, (0, 1, 0), FIRST)
case("ZeroPadding1D", SEQUENCE, (2, 1))
case("ZeroPadding2D", IMAGE, (1, 2), FIRST)
case("ZeroPadding3D", VOLUME, ((1, 0), (0, 0), (0, 2)))
case("UpSampling1D", SEQUENCE, 3)
case("UpSampling2D", IMAGE, (2, 3), FIRST)
case("UpSampling3D", VOLUME, (2, 1, 2))

# Normalisation.
case("BatchNormalization", SEQUENCE)
case("BatchNormalization", IMAGE, momentum=0.5)
case("BatchNormalization", SEQUENCE, 1, scale=False, beta_regularizer="l2")
case("BatchNormalization", IMAGE, [1, 2], center=False)
case("BatchNormalization", SEQUENCE, trainable=False)
case("BatchNormalization", IMAGE, renorm=True, renorm_clipping={"rmax": 1.2, "dmax": 0.3}, renorm_momentum=0.5)
case("LayerNormalization", SEQUENCE)
case("LayerNormalization", IMAGE, [1, 3], 0.1, center=False)

# Merges and attention.
for name in "Add", "Multiply", "Average", "Maximum", "Minimum":
    case(name, [SEQUENCE] * 3)
case("Subtract", [SEQUENCE, VECTOR])
case("Add", [(4, 1), (1, 3)])
case("Concatenate", [SEQUENCE, (4, 1)])
case("Concatenate", [SEQUENCE, (1, 3)], 1)
case("Dot", [VECTOR, VECTOR], -1, True)
case("Dot", [SEQUENCE, (2, 4)], (1, 2))
for name in "Attention", "AdditiveAttention":
    case(name, [SEQUENCE, (5, 3)])
    case(name, [SEQUENCE, (5, 3), (5, 3)])
for name in "add", "subtract", "multiply", "average", "maximum", "minimum", "concatenate":
    model_case(
        f"masked {name} before a GRU",
        lambda layers, *xs, name=name: layers.GRU(2)(getattr(layers, name)([layers.Masking()(x) for x in xs])),
        *[SEQUENCE] * 2,
    )
model_case("dot", lambda layers, *xs: layers.dot(list(xs), 2), SEQUENCE, SEQUENCE)

# Recurrences.
for name in "SimpleRNN", "GRU", "LSTM":
    case(name, SEQUENCE, 2)
    case(name, SEQUENCE, 2, return_sequences=True, return_state=True, go_backwards=True, masked=True)
    case(name, SEQUENCE, 2, "relu", use_bias=False, unroll=True, recurrent_regularizer="l2")
    case(name, SEQUENCE, 2, stateful=True)
    case(name, SEQUENCE, 2, dropout=0.5, recurrent_dropout=0.5, is_random=True)
case("GRU", SEQUENCE, 2, recurrent_activation="sigmoid", reset_after=True, implementation=2)
case("GRU", SEQUENCE, 2, reset_after=True, masked=True)
case("LSTM", SEQUENCE, 2, implementation=2, return_sequences=True, activity_regularizer="l2")
case("CuDNNGRU", SEQUENCE, 2, return_sequences=True, name="rnn")
case("CuDNNLSTM", SEQUENCE, 2, return_state=True, go_backwards=True, name="rnn")
case("ConvLSTM2D", VOLUME, 2, 2, padding="same", return_sequences=True)
case("ConvLSTM2D", (3, 4, 5, 1), 1, 2, 2, go_backwards=True, return_state=True)
case("ConvLSTM2D", (2, 3, 4, 1), 1, 2, dilation_rate=2, stateful=True)
case("ConvLSTM2D", VOLUME, 1, 1, dropout=0.5, is_random=True)
model_case("RNN of a cell", lambda layers, x: layers.RNN(layers.LSTMCell(2))(x), SEQUENCE)
model_case(
    "RNN of a stack",
    lambda layers, x: layers.RNN([layers.LSTMCell(3), layers.GRUCell(2), layers.SimpleRNNCell(1)], True)(x),
    SEQUENCE,
)
model_case("time-major LSTM", lambda layers, x: layers.LSTM(2, time_major=True, return_sequences=True)(x), SEQUENCE)
model_case("LSTM from states", lambda layers, x, *hc: layers.LSTM(3)(x, list(hc)), SEQUENCE, VECTOR, VECTOR)
model_case("GRU from a state", lambda layers, x, h: layers.GRU(3)(x, initial_state=h), SEQUENCE, VECTOR)
model_case(
    "masked Embedding before two LSTMs",
    lambda layers, x: layers.LSTM(2)(layers.LSTM(2, return_sequences=True)(layers.Embedding(5, 2, mask_zero=True)(x))),
    IDS,
)

# Wrappers.
for mode in "concat", "sum", "mul", "ave", None:
    model_case(
        f"masked Bidirectional {mode}",
        lambda layers, x, mode=mode: layers.Bidirectional(layers.SimpleRNN(2, return_sequences=True), mode)(
            layers.Masking()(x)
        ),
        SEQUENCE,
    )
model_case(
    "Bidirectional from and to states",
    lambda layers, x, *states: layers.Bidirectional(layers.GRU(3, return_state=True))(x, initial_state=list(states)),
    *[SEQUENCE, VECTOR, VECTOR],
)
model_case(
    "Bidirectional of two layers",
    lambda layers, x: layers.Bidirectional(layers.LSTM(2), backward_layer=layers.GRU(1, go_backwards=True))(x),
    SEQUENCE,
)
model_case("TimeDistributed Conv2D", lambda layers, x: layers.TimeDistributed(layers.Conv2D(1, 2))(x), VOLUME)
model_case(
    "TimeDistributed BatchNormalization",
    lambda layers, x: layers.TimeDistributed(layers.BatchNormalization())(x),
    IMAGE,
)
model_case(
    "masked TimeDistributed Dense before a GRU",
    lambda layers, x: layers.GRU(2)(layers.TimeDistributed(layers.Dense(2))(layers.Masking()(x))),
    SEQUENCE,
)
model_case(
    "masked TimeDistributed GRU before a GRU",
    lambda layers, x: layers.GRU(2)(layers.TimeDistributed(layers.GRU(2))(layers.Masking()(x))),
    IMAGE,
)
