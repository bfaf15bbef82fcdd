"""The ways to make one more value. A rule takes the builder, its `tf` and a value, and may decline with None."""

import math

import numpy as np

import tensormill
from random_graphs.builder import ONE, RUNS, Value, fixed, is_fixed, product, static

RULES = {}


def rule(weight, least_rank=0, weight_if_large=None):
    def register(function):
        RULES[function] = least_rank, weight, weight_if_large or weight
        return function

    return register


def grow(b, count):
    """Adds values, and gives the last."""
    while count:
        x = b.recent()
        rules = {function: weights[b.is_large] for function, (rank, *weights) in RULES.items() if x.rank >= rank}
        value = b.random.choices(list(rules), list(rules.values()))[0](b, b.tf, x)
        if value is not None and value.rank <= 5 and value.size <= b.most_elements:
            b.values.append(value)
            count -= 1
    return b.values[-1]


def replaced(shape, axis, *extents):
    return (*shape[:axis], *extents, *shape[axis + 1 :])


def each(function, *extents):
    return tuple(map(function, *extents))


def some_axis(b, x):
    return b.random.randrange(x.rank)


# Elements.


@rule(8)
def unary(b, tf, x):
    function = b.pick(
        *[tf.nn.relu, tf.nn.relu, tf.nn.relu6, tf.nn.elu, tf.nn.leaky_relu, tf.nn.softplus, tf.nn.softsign],
        *[tf.tanh, tf.sigmoid, tf.sin, tf.cos, tf.erf, tf.atan, tf.abs, tf.negative, tf.identity, tf.stop_gradient],
        lambda t: tf.exp(-tf.square(t)),
        lambda t: tf.log1p(tf.abs(t)),
        lambda t: tf.rsqrt(t * t + 0.5),
        lambda t: tf.pow(tf.abs(t) + 1, 0.7),
        lambda t: tf.clip_by_value(t, -0.4, 0.9),
        lambda t: t * 0.75 + 0.125,
    )
    return Value(function(x.tensor), x.shape)


@rule(10)
def binary(b, tf, x):
    function = b.pick(
        *[tf.add, tf.add, tf.subtract, tf.multiply, tf.multiply, tf.maximum, tf.minimum],
        lambda p, q: p / (1 + q * q),
        lambda p, q: tf.sqrt(tf.squared_difference(p, q) + 1),
        lambda p, q: tf.where_v2(p > 0.3, q, p * 0.5),
    )
    return Value(function(*b.random.sample([x.tensor, b.partner(x)], 2)), x.shape)


@rule(1)
def add_many(b, tf, x):
    return Value(tf.add_n([y.tensor for y in b.values if y.shape == x.shape][-4:]) * 0.5, x.shape)


@rule(2)
def integers(b, tf, x):
    dtype = b.pick(tf.int32, tf.int64, tf.int16, tf.uint8)
    whole = tf.cast(b.indices(x.shape, fixed(200)[0]), dtype)
    if dtype != tf.uint8:
        whole = b.pick(tf.floordiv, tf.floormod, tf.multiply, tf.maximum)(whole - 90, tf.constant(b.pick(-7, 3), dtype))
    whole = b.pick(tf.add, tf.bitwise.bitwise_xor, tf.minimum)(whole, tf.cast(x.tensor > 0.2, dtype))
    if not b.depth:
        b.side_results.append(b.pick(tf.identity, tf.reduce_max, tf.reduce_sum)(whole))
    return Value(x.tensor + tf.cast(whole, b.dtype) / 128, x.shape)


@rule(1, least_rank=1)
def other_dtypes(b, tf, x):
    if not b.depth:
        axis = some_axis(b, x)
        function = b.pick(
            lambda t: tf.argmax(t, axis),
            lambda t: tf.reduce_any(t > 0.8, axis),
            lambda t: tf.count_nonzero(t > 0.1, axis),
            lambda t: tf.where(t > 1.1),
            lambda t: tf.abs(tf.cast(t, tf.float16)) * 0.5,
            lambda t: tf.reduce_mean(tf.square(tf.complex(t, 1 - t)), axis),
        )
        b.side_results.append(function(x.tensor))


# Views and joins.


@rule(4, least_rank=2)
def transpose(b, tf, x):
    order = b.random.sample(range(x.rank), x.rank)
    return Value(tf.transpose(x.tensor, order), tuple(x.shape[axis] for axis in order))


@rule(4, least_rank=1)
def reshape(b, tf, x):
    axis = some_axis(b, x)
    extents = [b.extent(x, other) for other in range(x.rank)]
    factors = [factor for factor in (2, 3, 4, 8) if all(extent % factor == 0 for extent in x.shape[axis])]
    if factors and b.chance(0.6):
        factor = b.pick(*factors)
        shape = replaced(x.shape, axis, each(lambda extent: extent // factor, x.shape[axis]), *fixed(factor))
        return shaped(tf.reshape(x.tensor, replaced(extents, axis, -1, factor)), shape)
    if axis + 1 < x.rank:
        shape = (*x.shape[:axis], product(x.shape[axis : axis + 2]), *x.shape[axis + 2 :])
        return shaped(tf.reshape(x.tensor, [*extents[:axis], -1, *extents[axis + 2 :]]), shape)
    axis = b.random.randint(0, x.rank)
    return Value(tf.expand_dims(x.tensor, axis), (*x.shape[:axis], ONE, *x.shape[axis:]))


def shaped(tensor, shape):
    tensor.set_shape(static(shape))
    return Value(tensor, shape)


@rule(4, least_rank=1)
def subscript(b, tf, x):
    keys, shape = [], []
    for extent in x.shape:
        key = b.pick(*[np.s_[:]] * 4, np.s_[1:], np.s_[:-1], np.s_[::2], np.s_[::-1], np.s_[-2::-3], np.s_[1:6], 0, -1)
        if isinstance(key, slice):
            lengths = tuple(len(range(length)[key]) for length in extent)
            key, lengths = (key, lengths) if all(lengths) else (np.s_[:], extent)
            shape.append(lengths)
        keys.append(key)
    return shaped(x.tensor[tuple(keys)], tuple(shape))


@rule(3, least_rank=1)
def join(b, tf, x):
    axis, other = some_axis(b, x), x.tensor * b.partner(x)
    if b.chance(0.3):
        return Value(tf.stack([other, x.tensor], axis), replaced(x.shape, axis, *fixed(2), x.shape[axis]))
    shape = replaced(x.shape, axis, each(lambda extent: 2 * extent, x.shape[axis]))
    if b.chance(0.3):
        return Value(tf.tile(x.tensor, replaced([1] * x.rank, axis, 2)), shape)
    return Value(tf.concat([x.tensor, other], axis), shape)


@rule(2, least_rank=1)
def gate(b, tf, x):
    axis = some_axis(b, x)
    if any(extent % 2 for extent in x.shape[axis]):
        return None
    left, right = tf.split(x.tensor, 2, axis)
    return shaped(left * tf.sigmoid(right), replaced(x.shape, axis, each(lambda extent: extent // 2, x.shape[axis])))


@rule(2, least_rank=1)
def pad(b, tf, x):
    mode = b.pick("CONSTANT", "CONSTANT", "SYMMETRIC")
    margins = [[b.pick(0, 0, 1), b.pick(0, 0, 1)] for _ in x.shape]
    shape = tuple(tuple(n + sum(margin) for n in extent) for extent, margin in zip(x.shape, margins, strict=True))
    return Value(tf.pad(x.tensor, margins, mode), shape)


@rule(2, least_rank=1)
def rearrange(b, tf, x):
    axis = some_axis(b, x)
    return Value(tf.reverse(x.tensor, [axis]) if b.chance(0.5) else tf.roll(x.tensor, b.pick(-2, 1, 5), axis), x.shape)


@rule(1)
def broadcast(b, tf, x):
    count = b.changing(lambda: b.pick(1, 2, 3))
    extents = [b.scalar(count), *(b.extent(x, axis) for axis in range(x.rank))]
    return shaped(tf.broadcast_to(x.tensor, extents), (count, *x.shape))


def gatherable(b, tensor):
    """TensorFlow gets a dense gradient.

    Its sparse one fails in a loop that is nested or never iterates, and for a loop's result with int64 indices.
    """
    return tensor if b.tf is tensormill else tensor * 1


@rule(3, least_rank=1)
def gather(b, tf, x):
    axis, count = b.pick(0, some_axis(b, x)), b.changing(b.width)
    if b.chance(0.4):
        rows = b.width()
        sums = tf.unsorted_segment_sum(x.tensor, b.indices(x.shape[:1], fixed(rows)[0]), rows)
        return Value(sums / math.sqrt(1 + max(x.shape[0]) / rows), (*fixed(rows), *x.shape[1:]))
    rows = tf.gather(gatherable(b, x.tensor), b.indices((count,), x.shape[axis]), axis=axis)
    return Value(rows, replaced(x.shape, axis, count))


@rule(2, least_rank=1)
def embed(b, tf, x):
    if not is_fixed(x.shape[-1]) or x.shape[-1][0] > 300:
        return None
    rows = b.width()
    table = b.weights(rows, x.shape[-1][0])
    table = gatherable(b, table) if b.depth else table
    return Value(x.tensor + tf.gather(table, b.indices(x.shape[:-1], fixed(rows)[0])), x.shape)


@rule(1, least_rank=1)
def mask_rows(b, tf, x):
    kept = each(lambda extent: b.random.randint(1, extent), x.shape[0])
    mask = b.feed(x.shape[:1], lambda dims, run: b.numbers.permutation(dims[0]) < kept[run])
    return shaped(tf.boolean_mask(gatherable(b, x.tensor), mask), (kept, *x.shape[1:]))


# Reductions.


@rule(5, least_rank=1)
def reduce(b, tf, x):
    axes, keepdims = b.random.sample(range(x.rank), b.pick(1, 1, b.random.randint(1, x.rank))), b.chance(0.5)
    scale = max(product([x.shape[axis] for axis in axes])) ** -0.75
    function = b.pick(
        *[tf.reduce_mean, tf.reduce_max, tf.reduce_min, tf.reduce_logsumexp],
        lambda t, *how: tf.reduce_sum(t, *how) * scale,
        lambda t, *how: tf.reduce_prod(1 + tf.tanh(t) * scale**2 / 2, *how),
    )
    shape = [ONE if axis in axes else extent for axis, extent in enumerate(x.shape) if keepdims or axis not in axes]
    return Value(function(x.tensor, axes, keepdims), tuple(shape))


@rule(4, least_rank=1)
def normalize(b, tf, x):
    axis = b.pick(x.rank - 1, some_axis(b, x))

    def standardize(axes):
        mean, variance = tf.nn.moments(x.tensor, axes, keep_dims=True)
        return tf.nn.batch_normalization(x.tensor, mean, variance, b.partner(x), None, 0.1)

    function = b.pick(
        lambda: tf.nn.softmax(x.tensor, axis) * 3,
        lambda: tf.nn.log_softmax(x.tensor, axis) / 3,
        lambda: standardize([axis]),
        lambda: standardize(list(range(max(x.rank - 1, 1)))),
        lambda: tf.cumsum(x.tensor, axis, b.chance(0.5), b.chance(0.5)) * max(x.shape[axis]) ** -0.75,
    )
    return Value(function(), x.shape)


@rule(1, least_rank=2)
def cross_entropy(b, tf, x):
    b.has_second_derivative = False
    labels = b.indices(x.shape[:-1], x.shape[-1])
    return shaped(tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=x.tensor) / 3, x.shape[:-1])


# Products and windows.


@rule(10, least_rank=2, weight_if_large=35)
def dense(b, tf, x):
    depth, width = x.shape[-1][0], b.width()
    if not is_fixed(x.shape[-1]) or depth > 1000 or x.size // depth * width > b.most_elements:
        return None
    rows = b.pick(tf.identity, tf.nn.relu, lambda t: tf.nn.relu(t - 0.7))(x.tensor)  # Products skip zeros.
    if x.rank == 2 and b.chance(0.3):
        result = tf.matmul(rows, b.weights(width, depth, scale=depth**-0.5), transpose_b=True)
    else:
        result = tf.tensordot(rows, b.weights(depth, width, scale=depth**-0.5), 1)
    result = tf.nn.bias_add(result, b.weights(width)) if b.chance(0.7) else result
    return shaped(result, (*x.shape[:-1], *fixed(width)))


@rule(3, least_rank=2)
def self_product(b, tf, x):
    kept, summed = b.pick((-1, -2), (-2, -1))
    shape = (*x.shape[:-2], x.shape[kept], x.shape[kept])
    if max(product(shape)) > b.most_elements:
        return None
    result = tf.matmul(x.tensor, tf.tanh(x.tensor + b.partner(x)), transpose_a=kept == -1, transpose_b=kept == -2)
    return Value(result * max(x.shape[summed]) ** -0.9, shape)


def windowed(shape, size, stride, padding, channels):
    """Or None, if no window fits."""
    reach = size - 1 if padding == "VALID" else 0
    sides = [tuple(-((reach - length) // stride) for length in extent) for extent in shape[1:3]]
    return (shape[0], *sides, channels) if min(map(min, sides)) > 0 else None


@rule(20, least_rank=4, weight_if_large=120)
def convolve(b, tf, x):
    size, stride, padding = b.pick(1, 2, 3, 3, 3, 5), b.pick(1, 1, 1, 1, 2), b.pick("SAME", "SAME", "VALID")
    depth, is_depthwise = x.shape[3][0], b.chance(0.2)
    width = depth if is_depthwise else b.pick(16, 24, 32, 48, 64) if b.is_large else b.width()
    shape = windowed(x.shape, size, stride, padding, *fixed(width))
    if x.rank != 4 or not is_fixed(x.shape[3]) or depth > 64 or shape is None:
        return None
    b.has_convolution = True
    strides = [1, stride, stride, 1]
    if is_depthwise:
        result = tf.nn.depthwise_conv2d(x.tensor, b.weights(size, size, depth, 1, scale=1 / size), strides, padding)
    else:
        result = tf.nn.conv2d(x.tensor, b.weights(size, size, depth, width, scale=depth**-0.5 / size), strides, padding)
    return Value(b.pick(tf.identity, tf.nn.relu)(result + b.weights(width)), shape)


@rule(6, least_rank=4)
def pool(b, tf, x):
    size, stride, padding = b.pick(2, 3), b.pick(1, 2), b.pick("SAME", "VALID")
    shape = windowed(x.shape, size, stride, padding, x.shape[3])
    if x.rank != 4 or shape is None:
        return None
    function = b.pick(tf.nn.max_pool, tf.nn.avg_pool)
    # TensorFlow's MaxPoolGradGrad gives zeros where the result is as large as the input.
    b.has_second_derivative &= function is tf.nn.avg_pool or set(product(shape)).isdisjoint(product(x.shape))
    return Value(function(x.tensor, [1, size, size, 1], [1, stride, stride, 1], padding), shape)


# Control flow.


def body(b, like, *values):
    """A few more values, nested, which end in one of the shape of `like`."""
    b.has_second_derivative = False
    with b.nested(*values):
        result = b.tf.tanh(b.fitted(grow(b, b.pick(1, 2, 3)), like.shape)) + like.tensor * 0.5
    return shaped(result, like.shape).tensor


@rule(3)
def branch(b, tf, x):
    if b.depth > 1:
        return None
    test = tf.reduce_mean(x.tensor) > 0.05 if b.chance(0.3) else b.indices((), fixed(2)[0]) > 0
    return shaped(tf.cond(test, lambda: body(b, x, x), lambda: body(b, x) if b.chance(0.7) else x.tensor), x.shape)


@rule(3)
def loop(b, tf, x):
    if b.depth > 1:
        return None
    count = b.scalar(tuple(b.pick(0, 1, 2, 3) for _ in range(RUNS)) if b.chance(0.7) else fixed(3)[0])

    def iterate(i, state, previous):
        now = Value(state, x.shape)
        # TensorFlow cannot differentiate a float64 loop that ignores one of its variables.
        return i + 1, body(b, now, Value(previous, x.shape), now) + previous * 0.1, state

    start = shaped(tf.identity(x.tensor), x.shape).tensor
    return shaped(tf.while_loop(lambda i, *_: i < count, iterate, [0, start, start])[b.pick(1, 1, 2)], x.shape)


@rule(1, least_rank=1)
def growing_loop(b, tf, x):
    """Each iteration has other shapes."""
    if b.depth > 0 or x.size * 4 > b.most_elements:
        return None
    b.has_second_derivative = False
    counts = tuple(b.pick(0, 1, 2, 3) for _ in range(RUNS))
    count, invariant = b.scalar(counts), tf.TensorShape([None, *static(x.shape[1:])])
    start = shaped(tf.identity(x.tensor), x.shape).tensor

    def iterate(i, rows):
        return i + 1, tf.concat([tf.sin(rows), start * tf.reduce_mean(tf.cos(rows), 0)], 0)

    rows = tf.while_loop(lambda i, _: i < count, iterate, [0, start], [tf.TensorShape([]), invariant])[1]
    return shaped(rows, replaced(x.shape, 0, each(lambda extent, n: extent * (n + 1), x.shape[0], counts)))


@rule(3, least_rank=1)
def scan(b, tf, x):
    if b.depth > 0 or max(x.shape[0]) > 9:
        return None

    def iterate(state, row):
        now = Value(state + row, x.shape[1:])
        return body(b, now, now)

    return shaped(tf.scan(iterate, x.tensor, shaped(x.tensor[0], x.shape[1:]).tensor), x.shape)
