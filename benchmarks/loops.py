"""Times recurrent models and other loops, in milliseconds a warm step: loops.py [--engine MODULE] [NAME ...]"""

import argparse
import importlib
import time
from collections.abc import Callable
from typing import Any

import numpy as np

SECONDS = 0.4
Step = tuple[Any, list[dict[Any, Any]]]  # What to fetch, and feeds to take in turn.


def weight(tf: Any, rng: Any, *shape: int) -> Any:
    return tf.Variable(rng.normal(0, shape[0] ** -0.5, shape).astype(np.float32))


def training(tf: Any, loss: Any) -> Any:
    return tf.train.GradientDescentOptimizer(1e-3).minimize(loss)


def dynamic_rnn(tf: Any, rng: Any, batch: int = 32, steps: int = 40, width: int = 128) -> Step:
    x, lengths = tf.placeholder(tf.float32, [None, None, width]), tf.placeholder(tf.int32, [None])
    outputs, _ = tf.nn.dynamic_rnn(tf.nn.rnn_cell.LSTMCell(width), x, lengths, dtype=tf.float32)
    feed = {x: rng.random((batch, steps, width), np.float32), lengths: np.linspace(5, steps, batch, dtype=np.int32)}
    return training(tf, tf.reduce_mean(tf.square(outputs))), [feed]


def small_rnn(tf: Any, rng: Any) -> Step:
    return dynamic_rnn(tf, rng, batch=4, steps=100, width=16)


def static_rnn(tf: Any, rng: Any, batch: int = 20, steps: int = 35, width: int = 128) -> Step:
    x = tf.placeholder(tf.float32, [steps, batch, width])
    outputs, _ = tf.nn.static_rnn(tf.nn.rnn_cell.LSTMCell(width), tf.unstack(x), dtype=tf.float32)
    return training(tf, tf.reduce_mean(tf.square(outputs))), [{x: rng.random((steps, batch, width), np.float32)}]


def seq2seq(tf: Any, rng: Any, batch: int = 32, width: int = 128, vocabulary: int = 1000) -> Step:
    """A GRU encoder, and a decoder that attends to it. Both lengths change from step to step."""
    source, target = tf.placeholder(tf.int32, [None, None]), tf.placeholder(tf.int32, [None, None])
    words, keys, projection = (weight(tf, rng, *s) for s in [(vocabulary, width), (width, width), (width, vocabulary)])
    memory, state = tf.nn.dynamic_rnn(tf.nn.rnn_cell.GRUCell(width), tf.gather(words, source), dtype=tf.float32)
    cell, inputs = tf.nn.rnn_cell.GRUCell(width, name="decoder"), tf.gather(words, target)

    def decode(t: Any, state: Any, logits: Any) -> Any:
        attention = tf.nn.softmax(tf.reduce_sum(memory * tf.matmul(state, keys)[:, None], 2))
        output, state = cell(tf.concat([inputs[:, t], tf.reduce_sum(memory * attention[..., None], 1)], 1), state)
        return t + 1, state, logits.write(t, tf.matmul(output, projection))

    steps = tf.shape(target)[1]
    logits = tf.while_loop(lambda t, *_: t < steps, decode, (0, state, tf.TensorArray(tf.float32, steps)))[2].stack()
    loss = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=tf.transpose(target), logits=logits)
    feeds = [
        {ids: rng.integers(0, vocabulary, (batch, rng.integers(10, 30))) for ids in (source, target)} for _ in range(8)
    ]
    return training(tf, tf.reduce_mean(loss)), feeds


def greedy_decoding(tf: Any, rng: Any, steps: int = 50, width: int = 128, vocabulary: int = 1000) -> Step:
    """One token at a time, with the embedding as the output layer too."""
    first, words = tf.placeholder(tf.int32, [1]), weight(tf, rng, vocabulary, width)
    kernel = weight(tf, rng, 2 * width, width)

    def decode(t: Any, token: Any, state: Any, tokens: Any) -> Any:
        state = tf.tanh(tf.matmul(tf.concat([tf.gather(words, token), state], 1), kernel))
        token = tf.argmax(tf.matmul(state, tf.transpose(tf.nn.l2_normalize(words, 1))), 1, output_type=tf.int32)
        return t + 1, token, state, tokens.write(t, token)

    start = (0, first, tf.zeros([1, width]), tf.TensorArray(tf.int32, steps))
    return tf.while_loop(lambda t, *_: t < steps, decode, start)[3].stack(), [{first: [1]}]


def masked_weights(tf: Any, rng: Any, batch: int = 20, steps: int = 50, width: int = 384) -> Step:
    """The loop multiplies by a tensor that is no variable."""
    x = tf.placeholder(tf.float32, [steps, batch, width])
    kernel = weight(tf, rng, width, width) * (rng.random((width, width)) < 0.5)
    last = tf.foldl(lambda h, row: tf.tanh(tf.matmul(h, kernel, transpose_b=True) + row), x)
    return last, [{x: rng.random((steps, batch, width), np.float32)}]


def indexing(tf: Any, rng: Any, steps: int = 2000) -> Step:
    x = tf.placeholder(tf.float32, [steps, 8])
    total = tf.while_loop(lambda i, _: i < steps, lambda i, y: (i + 1, 0.9 * y + x[i]), (0, tf.zeros([8])))[1]
    return total, [{x: rng.random((steps, 8), np.float32)}]


def windows(tf: Any, rng: Any, steps: int = 2000) -> Step:
    x = tf.placeholder(tf.float32, [steps, 8])
    total = tf.while_loop(lambda i, _: i < steps, lambda i, y: (i + 1, y + tf.reduce_max(x[i : i + 4])), (0, 0.0))[1]
    return total, [{x: rng.random((steps, 8), np.float32)}]


CASES = (dynamic_rnn, small_rnn, static_rnn, seq2seq, greedy_decoding, masked_weights, indexing, windows)


def milliseconds(tf: Any, case: Callable[[Any, Any], Step]) -> float:
    with tf.Graph().as_default(), tf.Session() as session:
        fetches, feeds = case(tf, np.random.default_rng(0))
        session.run(tf.global_variables_initializer())
        rounds: list[float] = []
        while len(rounds) < 2 or sum(rounds[1:]) < SECONDS:
            start = time.perf_counter()
            for feed in feeds:
                session.run(fetches, feed)
            rounds.append(time.perf_counter() - start)
    return 1e3 * float(np.median(rounds[1:])) / len(feeds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", default="tensormill.compat.v1")
    parser.add_argument("names", nargs="*")
    arguments = parser.parse_args()
    tf = importlib.import_module(arguments.engine)
    tf.disable_v2_behavior()
    for case in CASES:
        if not arguments.names or case.__name__ in arguments.names:
            print(f"{case.__name__:16} {milliseconds(tf, case):8.3f}", flush=True)


if __name__ == "__main__":
    main()
