"""Times the stages of training an unrolled recurrence. Ten times the nodes may take twelve times as long."""

import gc
import importlib
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

tf: Any = importlib.import_module("tensormill.compat.v1")

SIZES = (10_000, 100_000)  # Nodes, with the gradients.
WIDTH = 16
Model = Callable[[Any], Callable[[Any], Any]]


def shared_weights(x: Any) -> Callable[[Any], Any]:
    kernel, bias = tf.Variable(tf.eye(2 * WIDTH, WIDTH)), tf.Variable(tf.zeros([WIDTH]))
    return lambda state: tf.tanh(tf.matmul(tf.concat([state, x], 1), kernel) + bias)


def own_weights(x: Any) -> Callable[[Any], Any]:
    return lambda state: tf.tanh(state * tf.Variable(tf.ones([WIDTH])) + x)


def branches(x: Any) -> Callable[[Any], Any]:
    kernel, goes_on = tf.Variable(tf.eye(WIDTH)), tf.reduce_sum(x) > 0
    return lambda state: tf.cond(goes_on, lambda: tf.tanh(tf.matmul(state, kernel)), lambda: state)


def measure(model: Model, steps: int) -> tuple[int, dict[str, float]]:
    """The number of nodes, and the seconds of each stage."""
    gc.collect()
    marks = {"": time.perf_counter()}
    with tf.Graph().as_default() as graph, tf.Session() as session:
        state = x = tf.placeholder(tf.float32, [None, WIDTH])
        advance = model(x)
        for _ in range(steps):
            state = advance(state)
        marks["forward"] = time.perf_counter()
        train = tf.train.GradientDescentOptimizer(0.1).minimize(tf.reduce_sum(state))
        marks["gradients"] = time.perf_counter()
        session.run(tf.global_variables_initializer())
        session.run(train, {x: np.ones((4, WIDTH), np.float32)})
        marks["first run"] = time.perf_counter()
        return len(graph.get_operations()), dict(zip(list(marks)[1:], np.diff(list(marks.values())), strict=True))


def main() -> None:
    for model in (shared_weights, own_weights, branches):
        if sys.argv[1:] and model.__name__ not in sys.argv[1:]:
            continue
        nodes_in_step = measure(model, 100)[0] / 100  # It compiles the kernels too.
        (few, short), (many, long) = (measure(model, round(size / nodes_in_step)) for size in SIZES)
        print(f"{model.__name__}: {few} and {many} nodes")
        for stage in short:
            print(
                f"  {stage:10} {short[stage]:7.3f} s {long[stage]:7.3f} s {long[stage] / short[stage]:6.1f}x",
                flush=True,
            )


if __name__ == "__main__":
    main()
