"""Arrays large enough to be split among threads, with extents that leave every vector loop a tail."""

import numpy as np

from op_table.case import Case, call, integers, normal, uniform


def large(name, function, *inputs, order=1, static=False):
    """In float64 TensorFlow's long sums are accurate enough to compare with."""
    return Case(name, function, *inputs, order=order, static=static, rtol=1e-9)


def doubles(*shape, seed=0):
    return normal(*shape, dtype=np.float64, seed=seed)


def layer_norm(tf, x, scale):
    return tf.nn.batch_normalization(x, *tf.nn.moments(x, [-1], keep_dims=True), None, scale, 1e-5)


def convolutional_layer(tf, x, filter, bias):
    return tf.nn.max_pool(tf.nn.relu(tf.nn.conv2d(x, filter, 1, "SAME") + bias), 2, 2, "SAME")


def separable_layers(tf, x, depthwise, pointwise):
    for stride, rate in (1, 1), (2, 1), (1, 2):
        x = tf.nn.depthwise_conv2d(x, depthwise, [1, stride, stride, 1], "SAME", [rate, rate])
        x = tf.nn.conv2d(tf.tanh(x), pointwise, 1, "SAME")
    return x


def texts(tf, x):
    words = tf.as_string(x)
    lines = tf.strings.join([words, words[::-1], "And A Long Tail"], " ")
    pieces = tf.string_split(tf.strings.lower(lines))
    tails = tf.io.decode_raw(tf.strings.substr(lines, -5, 4), tf.int16, little_endian=False)
    return pieces.indices, pieces.values, tails, tf.strings.to_number(words), tf.strings.to_hash_bucket_fast(lines, 99)


def matches(tf, x):
    words = tf.as_string(x, precision=1)
    is_negative = tf.strings.regex_full_match(words, "-.*")
    return tf.strings.regex_replace(words, "[0-4]+", "<\\0>"), is_negative, tf.equal(words, words[::-1])


def examples(tf, x):
    def record(i):
        example = tf.train.Example()
        example.features.feature["tags"].bytes_list.value.extend([b"tag%d" % i] * (i % 3))
        if i % 5:
            example.features.feature["pair"].int64_list.value.extend([i, -i])
        return example.SerializeToString()

    records = tf.gather([record(i) for i in range(15)], x)
    features = {"pair": tf.io.FixedLenFeature([2], tf.int64, [7, 8]), "tags": tf.io.VarLenFeature(tf.string)}
    parsed = tf.io.parse_example(records, features)
    return parsed["pair"], parsed["tags"].indices, parsed["tags"].values


def sparse_rows(tf, x):
    entries = tf.sparse.from_dense(tf.nn.relu(x))
    filled, is_empty = tf.sparse.fill_empty_rows(entries, 1.0)
    return tf.sparse.softmax(entries).values, filled.indices, filled.values, is_empty


def classifier(tf, x, weights, labels):
    return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(logits=x @ weights, labels=labels))


CASES = [
    large(f"{name} over {axes}", call(name, axes), doubles(67, 131, 37))
    for name in ("reduce_sum", "reduce_max")
    for axes in (None, 0, 1, 2, (0, 1), (0, 2))
]

CASES += [
    large("narrow broadcast", call("multiply"), doubles(100_003, 3), doubles(3)),
    large("outer broadcast", call("subtract"), doubles(523, 1), doubles(611)),
    large("argmax with ties", call("argmax", 1), integers(301, 1009)),
    large("argmin of columns", call("argmin", 0), normal(100_003, 3)),
    large("softmax", call("nn.softmax"), doubles(301, 1009)),
    large("layer norm", layer_norm, doubles(2003, 129), doubles(129)),
    large("cumsum", call("cumsum", 1), doubles(301, 1009)),
    large("overlapping max_pool", call("nn.max_pool", 3, 2, "SAME"), doubles(5, 55, 57, 19)),
    large("overlapping avg_pool", call("nn.avg_pool", 5, 1, "SAME"), doubles(5, 55, 57, 19)),
    large("convolutional layer", convolutional_layer, doubles(9, 28, 28, 3), doubles(5, 5, 3, 33), doubles(33)),
    large(
        "separable layers of one image",
        separable_layers,
        doubles(1, 68, 45, 19),
        doubles(3, 3, 19, 1),
        doubles(1, 1, 19, 19) / 4,
        order=0,
        static=True,
    ),
    large("texts", texts, doubles(2501), order=0),
    large("matches", matches, doubles(2501), order=0),
    large("examples", examples, integers(601, low=0), order=0),
    large("sparse rows", sparse_rows, doubles(101, 99), order=0),
    large("classifier", classifier, doubles(3001, 131), doubles(131, 10), integers(3001, low=0)),
    Case("float32 functions", lambda tf, x: (tf.exp(x), tf.log(x), tf.tanh(x), tf.sin(x)), uniform(300_007), order=0),
    Case(
        "one zero among many divisors",
        call("floor_div"),
        np.int32(1),
        np.arange(-300_000, 7, dtype=np.int32)[::-1],
        fails=True,
    ),
]
