"""The values of a random program, and its sources: constants, feeds and variables."""

import math
import random
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

RUNS = 4  # The last has the shapes of the first, so it meets what the engine has kept.
ONE = (1,) * RUNS


def fixed(*extents):
    """A shape. Each extent of a shape is a tuple, with a number for each run."""
    return tuple((extent,) * RUNS for extent in extents)


def is_fixed(extent):
    return len(set(extent)) == 1


def product(shape):
    return tuple(math.prod(extent[run] for extent in shape) for run in range(RUNS))


def static(shape):
    return [extent[0] if is_fixed(extent) else None for extent in shape]


@dataclass
class Value:
    tensor: object
    shape: tuple

    @property
    def rank(self):
        return len(self.shape)

    @property
    def size(self):
        return max(product(self.shape))


class Builder:
    """Every value in `values` has the program's one float dtype, and elements of about unit size."""

    def __init__(self, tf, seed, widened):
        self.tf = tf
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.precision = self.pick(np.float32, np.float32, np.float32, np.float64)  # Of the data.
        self.dtype = np.float64 if widened else self.precision
        self.is_large = self.chance(0.3)
        self.most_elements = 300_000 if self.is_large else 3000
        self.uses_resources = self.chance(0.5)
        self.values = []
        self.side_results = []  # Tensors of other dtypes.
        self.feeds = {}  # For each placeholder, an array for each run.
        self.variables = {}  # For each, the value that the step reads.
        self.nested_variables = set()
        self.depth = 0  # In branches and loops.
        self.has_convolution = False
        self.has_second_derivative = True  # In TensorFlow.

    def pick(self, *options):
        return self.random.choice(options)

    def chance(self, probability):
        return self.random.random() < probability

    def width(self):
        if self.is_large and self.chance(0.8):
            return self.pick(32, 48, 64, 100, 128, 129, 160, 200, 256, 256, self.random.randint(10, 300))
        return self.pick(1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 33)

    def changing(self, draw):
        extents = [draw() for _ in range(RUNS - 1)]
        return (*extents, extents[0])

    def recent(self):
        return self.values[-1] if self.chance(0.65) else self.random.choice(self.values)

    @contextmanager
    def nested(self, *values):
        """What is made in a branch or a loop cannot be used outside it."""
        outer = self.values
        self.values = [*outer, *values]
        self.depth += 1
        yield
        self.depth -= 1
        self.values = outer

    def normal(self, dims, scale=1.0):
        return np.asarray(self.numbers.standard_normal(dims) * scale, self.precision).astype(self.dtype)

    def feed(self, shape, make):
        """`make(dims, run)` gives each run's array."""
        arrays = [make([extent[run] for extent in shape], run) for run in range(RUNS)]
        with self.tf.init_scope():
            placeholder = self.tf.placeholder(self.tf.as_dtype(arrays[0].dtype), static(shape))
        self.feeds[placeholder] = arrays
        return placeholder

    def input(self, shape):
        return Value(self.feed(shape, lambda dims, _: self.normal(dims)), shape)

    def indices(self, shape, limit):
        dtype = self.pick(np.int32, np.int64)
        return self.feed(shape, lambda dims, run: np.asarray(self.numbers.integers(0, limit[run], dims), dtype))

    def scalar(self, numbers):
        """An int32 with these values in the runs."""
        return numbers[0] if is_fixed(numbers) else self.feed((), lambda _, run: np.array(numbers[run], np.int32))

    def extent(self, x, axis):
        return x.shape[axis][0] if is_fixed(x.shape[axis]) else self.tf.shape(x.tensor)[axis]

    def weights(self, *dims, scale=1.0):
        start = self.normal(dims, scale)
        if self.chance(0.2):
            return self.tf.constant(start)
        with self.tf.init_scope():
            variable = self.tf.Variable(start, use_resource=self.uses_resources)
            self.variables[variable] = self.tf.convert_to_tensor(variable)
        if self.depth:
            self.nested_variables.add(variable)
        return self.variables[variable]

    def fitted(self, x, shape):
        """A tensor made from `x` that broadcasts to `shape`."""
        tensor, extra = x.tensor, max(x.rank - len(shape), 0)
        if extra:
            tensor = self.tf.reduce_mean(tensor, list(range(extra)))
        axes = [axis for axis in range(extra - x.rank, 0) if x.shape[axis] not in (ONE, shape[axis])]
        return self.tf.reduce_mean(tensor, axes, keepdims=True) if axes else tensor

    def partner(self, x):
        """A second operand, which broadcasts to `x`."""
        if self.chance(0.6):
            return self.fitted(self.random.choice(self.values), x.shape)
        shape = tuple(self.pick(extent, extent, ONE) for extent in x.shape[self.random.randint(0, x.rank) :])
        return self.weights(*static(shape)) if all(map(is_fixed, shape)) else self.input(shape).tensor
