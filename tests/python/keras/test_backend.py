"""`tf.keras.backend`, and the activations, initializers, regularizers and constraints, against TensorFlow 1.14."""

import numpy as np
import pytest

import tensormill
from recorded import error_of, numbers, recorded

RAMP = np.array([-3, -1, -0.5, 0, 0.5, 1, 2.5, 8], np.float32)
MASK = np.array([[False, True, False], [True, False, True]])
FRAMES = np.array([[[0.1, 0.6, 0.3], [0.1, 0.1, 0.8], [0.1, 0.6, 0.3]], [[0.7, 0.1, 0.2]] * 3], np.float32)
ONE_HOT = np.eye(3, dtype=np.float32)[[2, 0]]
FIRST = "channels_first"


def x(*shape, seed=0):
    return numbers(*shape, seed=seed)


def y(*shape):
    return numbers(*shape, seed=1)


def shares(*shape):
    return np.abs(x(*shape))


def added(inputs, states):
    total = inputs + states[0] * (states[1] if len(states) > 1 else 0.5)
    return total * total, [total]


def each(names, *arguments):
    return [(name, *arguments) for name in names.split()]


# A function's name, and its arguments. Arrays become tensors.
CALLS = [
    *each("abs cos exp round sign sin sqrt square sigmoid tanh softplus softsign", RAMP),
    *each("elu relu hard_sigmoid softmax stop_gradient ones_like zeros_like", RAMP),
    *each("equal not_equal greater greater_equal less less_equal", RAMP, RAMP[::-1].clip(-1, 0)),
    *[(name, RAMP, 0.25) for name in ("maximum", "minimum", "elu")],
    *each("max min sum prod mean var std", x(2, 3)),
    *each("max min sum prod mean var std", x(2, 3), 1, True),
    *[(name, MASK, 0) for name in ("all", "any", "mean", "var")],
    *[(name, x(2, 3), *rest) for name in ("argmax", "argmin", "cumsum", "cumprod") for rest in ([], [1])],
    *each("shape int_shape ndim dtype count_params is_sparse to_dense transpose", x(2, 1, 2)),
    *each("flatten batch_flatten expand_dims l2_normalize temporal_padding", x(2, 1, 2)),
    *[("relu", RAMP, *rest) for rest in ([0.1], [0.0, 6], [0.1, 3, 1], [0.1, 3, -1], [0.0, None, 0.5])],
    *[("clip", RAMP, *bounds) for bounds in ([-1, 2], [2, 1], [0, None])],
    ("log", shares(3)),
    ("pow", RAMP, 2),
    ("cast", RAMP, "int32"),
    ("softmax", x(2, 3), 0),
    ("l2_normalize", x(2, 3), 1),
    *[("dot", x(*a), y(*b)) for a, b in [((2, 3), (3, 2)), ((2, 2, 3), (3, 2)), ((2, 3), (2, 3, 2))]],
    *[
        ("batch_dot", x(*a), y(*b), axes)
        for a, b, axes in [
            ((2, 3), (2, 3), 1),
            ((2, 2, 3), (2, 3, 1), None),
            ((2, 2, 3), (2, 3), None),
            ((2, 3), (2, 2, 3), (1, 2)),
            ((2, 3, 2), (2, 3, 1), 1),
            ((2, 3, 2), (2, 3), (1, 1)),
            ((1, 2, 2, 3), (1, 2, 1, 3), (3, 3)),
        ]
    ],
    ("reshape", x(2, 3), (-1, 2)),
    ("squeeze", x(2, 1), 1),
    ("permute_dimensions", x(1, 2, 3), (2, 0, 1)),
    ("reverse", x(2, 3), 1),
    ("concatenate", [x(2, 1), y(2, 2)]),
    ("stack", [x(2), y(2)], 1),
    ("gather", x(3, 2), np.array([2, 0])),
    ("one_hot", np.array([2, 0]), 3),
    ("tile", x(2), 2),
    ("repeat", x(2, 2), 2),
    ("repeat_elements", x(2, 2), 2, 1),
    ("spatial_2d_padding", x(1, 1, 2, 1), ((1, 0), (0, 1)), FIRST),
    ("spatial_3d_padding", x(1, 1, 1, 1, 1), ((1, 0), (0, 1), (0, 0))),
    ("resize_images", x(1, 1, 2, 2), 2, 1, FIRST),
    ("resize_volumes", x(1, 1, 2, 1, 1), 2, 1, 2, "channels_last"),
    ("conv1d", x(1, 5, 2), y(2, 2, 1), 1, "causal", None, 2),
    ("conv1d", x(1, 2, 5), y(2, 2, 1), 2, "same", FIRST),
    ("conv2d", x(1, 3, 3, 2), y(2, 2, 2, 1), (2, 1), "same"),
    ("conv2d", x(1, 2, 3, 4), y(2, 2, 2, 1), (1, 1), "valid", FIRST, (2, 2)),
    ("conv3d", x(1, 2, 3, 3, 1), y(2, 2, 2, 1, 2)),
    ("conv2d_transpose", x(1, 2, 2, 2), y(2, 2, 1, 2), (1, 4, 3, 1), (2, 1)),
    ("conv2d_transpose", x(1, 2, 2, 2), y(2, 2, 1, 2), (1, 1, 2, 2), (1, 1), "same", FIRST),
    ("separable_conv2d", x(1, 3, 3, 2), y(2, 2, 2, 2), x(1, 1, 4, 1)),
    ("local_conv1d", x(2, 5, 2), y(2, 4, 1), (2,), (2,)),
    ("local_conv2d", x(2, 2, 3, 3), y(4, 8, 2), (2, 2), (1, 1), (2, 2), FIRST),
    ("pool2d", x(1, 2, 3, 1), (2, 2), (1, 1), "same", None, "avg"),
    ("pool3d", x(1, 1, 2, 2, 4), (2, 2, 2), (1, 1, 2), "valid", FIRST),
    *[("bias_add", x(1, 2, 2), y(*shape), layout) for shape in ([2], [2, 2]) for layout in (None, FIRST)],
    ("batch_normalization", x(2, 3), y(3), shares(3), x(3), None),
    ("batch_normalization", x(1, 2, 1, 3), y(2), shares(2), x(2), y(2), 1),
    ("normalize_batch_in_training", x(3, 2), y(2), x(2), [0]),
    ("normalize_batch_in_training", x(2, 2, 1, 2), y(2), x(2), [0, 1, 2]),
    ("normalize_batch_in_training", x(2, 2, 1, 2), y(2), x(2), [0, 2, 3]),
    *[("binary_crossentropy", ONE_HOT, *rest) for rest in ([shares(2, 3)], [1 - ONE_HOT], [x(2, 3), True])],
    *[
        (name, target, *rest)
        for name, target in [("categorical_crossentropy", ONE_HOT), ("sparse_categorical_crossentropy", ONE_HOT[:, :1])]
        for rest in ([shares(2, 3)], [1 - ONE_HOT], [x(2, 3), True])
    ],
    ("categorical_crossentropy", ONE_HOT, shares(2, 3), False, 0),
    ("sparse_categorical_crossentropy", np.array([[1, 0]]), shares(1, 3, 2), False, 1),
    ("in_top_k", x(2, 3), np.array([0, 1]), 1),
    ("ctc_batch_cost", ONE_HOT[:, :2], FRAMES, np.array([[3], [2]]), np.array([[2], [1]])),
    ("ctc_decode", FRAMES, np.array([3, 2])),
    ("ctc_decode", FRAMES, np.array([3, 2]), False, 10, 2),
    ("switch", np.array(False), x(2), y(2)),
    ("switch", MASK[0], x(3, 2), y(3, 2)),
    *[(name, x(2), y(2), *rest) for name in ("in_train_phase", "in_test_phase") for rest in ([], [True], [0])],
    ("map_fn", lambda row: row * 2, x(2, 2)),
    *[(name, lambda total, row: total * 2 + row, x(3, 2)) for name in ("foldl", "foldr")],
    *[
        ("rnn", added, x(2, 3, 1), [y(2, 1)], backwards, mask, None, unroll, None, False, zeros)
        for backwards, mask, zeros in [(False, None, False), (True, MASK, False), (False, MASK, True)]
        for unroll in (False, True)
    ],
    ("rnn", added, x(3, 2, 1), [y(2, 1)], False, MASK.T, [x(2, 1)], False, None, True),
    *[("arange", *rest) for rest in ([3], [-2], [1, 5, 2, "float32"])],
    *[(name, (2, 1)) for name in ("ones", "zeros")],
    ("eye", 2),
    ("constant", 2, "int32", (2,)),
    ("dropout", x(2, 4), 0.5, (2, 1), 3),
    *[(name, (4,), 0.25, 2.0, None, 3) for name in ("random_normal", "random_uniform", "truncated_normal")],
    *[(name, (4,), 0.25, 2.0, None, None, 3) for name in ("random_normal_variable", "random_uniform_variable")],
    ("random_binomial", (8,), 0.25, None, 3),
    ("print_tensor", x(2)),
]


def as_tensors(tf, value):
    if isinstance(value, list):
        return [as_tensors(tf, each) for each in value]
    return tf.constant(value) if isinstance(value, np.ndarray) else value


def evaluated(tf, results):
    """The dtype and value of each tensor or variable."""
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        return [
            (each.dtype.base_dtype, session.run(each)) if hasattr(each, "op") else each
            for each in tf.nest.flatten(results)
        ]


def numbered(calls):
    return {
        f"{name} {[each[0] for each in calls[:at]].count(name)}": (name, rest) for at, (name, *rest) in enumerate(calls)
    }


@recorded(cases=numbered(CALLS))
def test_function(tf, case):
    name, arguments = case
    return evaluated(tf, getattr(tf.keras.backend, name)(*as_tensors(tf, arguments)))


@recorded
def test_losses_of_saturated_activations(tf):
    backend, logits = tf.keras.backend, tf.constant([[-30.0, 30.0]])
    losses = [
        backend.binary_crossentropy(tf.constant([[1.0, 0.0]]), backend.sigmoid(logits)),
        backend.categorical_crossentropy(tf.constant([[1.0, 0.0]]), backend.softmax(logits)),
        backend.sparse_categorical_crossentropy(tf.constant([0]), backend.softmax(logits)),
    ]
    return evaluated(tf, losses)


@recorded
def test_sparse_operands(tf):
    backend = tf.keras.backend
    labels = backend.ctc_label_dense_to_sparse(tf.constant(x(2, 3)), tf.constant([1, 3]))
    joined = backend.concatenate([labels, labels], 0)
    results = [backend.is_sparse(joined), backend.to_dense(joined), backend.dot(labels, tf.constant(y(3, 2)))]
    return evaluated(tf, results)


@recorded
def test_variables_and_functions(tf):
    backend = tf.keras.backend
    with tf.Session():
        with backend.name_scope("scope"):
            v, w = backend.variable([1, 2], name="v"), backend.variable(np.arange(2), "int32")
        fed = backend.placeholder((None,))
        seen = [v.name, backend.dtype(v), backend.dtype(fed), backend.eval(v * 2), backend.get_value(w)]
        step = backend.function([fed], [v + fed, *backend.gradients(backend.sum(v * fed), [v])], [(w, w + 1)])
        seen += [step([y(2)]), backend.function([fed], fed * 2)([y(1)]), backend.batch_get_value([v, w])]
        backend.set_value(v, [5, 6])
        backend.batch_set_value([(w, [7, 8])])
        for update in backend.update_add, backend.update_sub, backend.update:
            backend.function([fed], [fed + 1], [update(v, v * fed)])([x(2)])
            seen.append(backend.batch_get_value([v, w]))
        placeholders = [backend.placeholder(ndim=2), backend.placeholder(), backend.placeholder((2, 3), sparse=True)]
        return seen, [(backend.is_sparse(each), backend.ndim(each)) for each in placeholders]


@recorded
def test_learning_phase_is_an_input(tf):
    backend = tf.keras.backend
    with tf.Session():
        chosen = backend.function([backend.learning_phase()], [backend.in_train_phase(tf.ones([]), tf.zeros([]))])
        return chosen([0]), chosen([1]), backend.backend(), backend.cast_to_floatx([1, 2]).dtype.name


@recorded
def test_moving_average_update(tf):
    average = tf.keras.backend.variable([1.0])
    return evaluated(tf, tf.keras.backend.moving_average_update(average, tf.constant([3.0]), 0.9))


def test_functions_beyond_those_of_1_14(session):
    backend = tensormill.keras.backend
    np.testing.assert_allclose(backend.eval(backend.logsumexp(x(2, 3), 1)), np.log(np.exp(x(2, 3)).sum(1)), rtol=1e-5)
    product = backend.batch_dot(x(2, 3, 4, 5), y(2, 6, 3), (1, 2))
    np.testing.assert_allclose(backend.eval(product), np.einsum("bijk,bli->bjkl", x(2, 3, 4, 5), y(2, 6, 3)), atol=1e-6)
    scaled = backend.depthwise_conv2d(x(1, 2, 2, 3), y(1, 1, 3, 1))
    np.testing.assert_allclose(backend.eval(scaled), x(1, 2, 2, 3) * y(3), atol=1e-6)
    assert backend.is_keras_tensor(tensormill.keras.Input([1])) and not backend.is_keras_tensor(scaled)
    with pytest.raises(ValueError, match=r"cannot sum over the axes 1 of the shapes \(2, 3\) and \(2, 4\)"):
        backend.batch_dot(x(2, 3), y(2, 4), 1)


ACTIVATIONS = "elu exponential hard_sigmoid linear relu selu sigmoid softmax softplus softsign tanh"


@recorded(cases={name: name for name in ACTIVATIONS.split()})
def test_activation(tf, name):
    activation = tf.keras.activations.get(name)
    return tf.keras.activations.serialize(activation), evaluated(tf, activation(tf.constant(RAMP.reshape(2, 2, 2))))


INITIALIZERS = """
    zeros ones constant identity orthogonal normal uniform random_normal random_uniform truncated_normal VarianceScaling
    glorot_normal glorot_uniform he_normal he_uniform lecun_normal lecun_uniform
"""


@recorded(cases={name: name for name in INITIALIZERS.split()})
def test_initializer(tf, name):
    initializers = tf.keras.initializers
    stored = initializers.serialize(initializers.get(name))
    seeded = {**stored, "config": {key: 3 if key == "seed" else value for key, value in stored["config"].items()}}
    return stored, evaluated(tf, initializers.deserialize(seeded)((2, 3)))


PENALTIES_AND_BOUNDS = [
    ("regularizers", "l1", 0.5),
    ("regularizers", "l2"),
    ("regularizers", "l1_l2", 0.5, 0.25),
    ("constraints", "max_norm", 0.5),
    ("constraints", "min_max_norm", 0.3, 0.6, 0.5, [0, 1]),
    ("constraints", "non_neg"),
    ("constraints", "unit_norm", 1),
]


@recorded(cases={case[1]: case for case in PENALTIES_AND_BOUNDS})
def test_function_of_weights(tf, case):
    module, name, *arguments = case
    module = getattr(tf.keras, module)
    stored = module.serialize(getattr(module, name)(*arguments))
    return stored, module.serialize(module.get(name)), evaluated(tf, module.get(stored)(tf.constant(x(2, 3))))


@recorded
def test_unknown_names(tf):
    modules = tf.keras.activations, tf.keras.initializers, tf.keras.regularizers, tf.keras.constraints
    errors = [error_of(lambda: module.get("absent"), "Unknown", "absent") for module in modules]  # noqa: B023
    return errors, [module.get(None) for module in modules[1:]], tf.contrib.keras.initializers.he_normal().scale
