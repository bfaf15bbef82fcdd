"""A row of the table, and arrays to put in it."""

import zlib

import numpy as np


class Case:
    """`function(tf, *tensors)` gives a tensor or a sequence of them. The arrays in `inputs` are fed to it.

    Values, dtypes, derivatives and static shapes must agree with TensorFlow's, with the shapes of the inputs known,
    partly known and unknown. Variables are initialised first. The options are:

    order      How many derivatives to compare, where there are float inputs and outputs.
    fails      True if TensorFlow rejects the case and the error must have the same type. Or the name of the error that
               a step must raise, where TensorFlow has none or another.
    reference  What TensorFlow runs instead of `function`, where it has no kernel or too rough a one.
    expected   The right values, where TensorFlow's are wrong. They are all that is compared.
    static     The function needs the shapes of its inputs.
    rtol, atol Tolerances. By default both suit the dtype, and `atol` shrinks with the largest value if that is below 1.
    """

    def __init__(
        self,
        name,
        function,
        *inputs,
        order=2,
        fails=False,
        reference=None,
        expected=None,
        static=False,
        rtol=None,
        atol=None,
    ):
        self.name = name
        self.function = function
        self.inputs = [np.asarray(array) for array in inputs]
        self.order = 0 if fails or expected is not None else order
        self.fails = fails
        self.reference = reference or function
        self.expected = expected
        self.static = static
        self.rtol = rtol
        self.atol = atol


def call(path, *args, **kwargs):
    """A case's function: `call("nn.softmax", axis=0)` passes the tensors and these arguments to tf.nn.softmax."""

    def function(tf, *tensors):
        target = tf
        for name in path.split("."):
            target = getattr(target, name)
        return target(*tensors, *args, **kwargs)

    return function


def raw(op, *input_names, **others):
    """A case's function: `raw("ReluGrad", "gradients", "features")` passes the tensors to tf.raw_ops by those names."""
    return lambda tf, *tensors: getattr(tf.raw_ops, op)(**dict(zip(input_names, tensors, strict=True)), **others)


def in_float64(function):
    """A reference that computes `function` in double precision, and rounds the result to the first input's dtype."""
    return lambda tf, *tensors: tf.cast(function(tf, *(tf.cast(x, tf.float64) for x in tensors)), tensors[0].dtype)


def _generator(*key):
    return np.random.default_rng(zlib.crc32(repr(key).encode()))


def normal(*shape, dtype=np.float32, seed=0):
    """The same arguments give the same array, so two inputs of one shape need different seeds."""
    return np.asarray(_generator("normal", shape, seed).standard_normal(shape)).astype(dtype)


def uniform(*shape, low=0.5, high=2.0, dtype=np.float32, seed=0):
    return np.asarray(_generator("uniform", shape, seed).uniform(low, high, shape)).astype(dtype)


def integers(*shape, low=-9, high=10, dtype=np.int32, seed=0):
    return np.asarray(_generator("integers", shape, seed).integers(low, high, shape)).astype(dtype)


def booleans(*shape, seed=0):
    return integers(*shape, low=0, high=2, seed=seed).astype(bool)


def extremes(dtype=np.float32):
    """A vector of the values at which arithmetic goes wrong. It has no denormals, which steps flush to zero."""
    if np.issubdtype(dtype, np.integer):
        info = np.iinfo(dtype)
        values = [info.min, info.min + 1, -7, -2, -1, 0, 1, 2, 7, info.max - 1, info.max]
        return np.array([value for value in values if value >= info.min], dtype)
    info = np.finfo(dtype)
    magnitudes = [0, info.tiny * 8, 1e-8, 0.5, 1, 1.5, 2.5, 20, 89, 1e10, info.max, np.inf]
    return np.array([*magnitudes, *(-np.array(magnitudes)), np.nan], dtype)


def strings(*shape):
    """Distinct strings, some too long to be stored inline."""
    return np.array([b"%d" % i * (1 + 9 * (i % 4)) for i in range(int(np.prod(shape)))], object).reshape(shape)
