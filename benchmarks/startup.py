"""Times the import, and the building of BERT-base's training graph, beside TensorFlow. Each run is a new process."""

import importlib
import json
import resource
import subprocess
import sys
import time
from typing import Any

ENGINES = ("tensorflow.compat.v1", "tensormill.compat.v1")
RUNS = 3


def build_bert(tf: Any, layers: int = 12, width: int = 768, heads: int = 12, length: int = 128) -> None:
    def weights(name: str, *shape: int) -> Any:
        return tf.get_variable(name, shape, initializer=tf.truncated_normal_initializer(stddev=0.02))

    def dense(x: Any, units: int, name: str) -> Any:
        with tf.variable_scope(name):
            return tf.nn.bias_add(tf.matmul(x, weights("kernel", int(x.shape[-1]), units)), weights("bias", units))

    def add_and_normalize(x: Any, y: Any, name: str) -> Any:
        with tf.variable_scope(name):
            x += tf.nn.dropout(y, rate=0.1)
            mean, variance = tf.nn.moments(x, [1], keep_dims=True)
            return tf.nn.batch_normalization(x, mean, variance, weights("beta", width), weights("gamma", width), 1e-12)

    def by_head(x: Any) -> Any:
        return tf.transpose(tf.reshape(x, [-1, length, heads, width // heads]), [0, 2, 1, 3])

    ids = tf.placeholder(tf.int32, [32, length])
    words = weights("words", 30522, width)
    x = tf.reshape(tf.gather(words, ids) + weights("positions", length, width), [-1, width])
    for layer in range(layers):
        with tf.variable_scope(f"layer_{layer}"):
            q, k, v = (by_head(dense(x, width, name)) for name in ("query", "key", "value"))
            attention = tf.nn.dropout(tf.nn.softmax(tf.matmul(q, k, transpose_b=True) / 8), rate=0.1)
            mixed = tf.reshape(tf.transpose(tf.matmul(attention, v), [0, 2, 1, 3]), [-1, width])
            x = add_and_normalize(x, dense(mixed, width, "mix"), "attention_norm")
            h = dense(x, 4 * width, "intermediate")
            h *= 0.5 * (1 + tf.tanh(0.7978845608 * (h + 0.044715 * tf.pow(h, 3))))
            x = add_and_normalize(x, dense(h, width, "output"), "output_norm")
    logits = tf.matmul(x, words, transpose_b=True)
    loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels=tf.reshape(ids, [-1]), logits=logits))
    variables = tf.trainable_variables()
    gradients, _ = tf.clip_by_global_norm(tf.gradients(loss, variables), 1.0)
    tf.train.AdamOptimizer(1e-4).apply_gradients(zip(gradients, variables, strict=True))


def measure(module: str) -> dict[str, float]:
    start = time.perf_counter()
    tf = importlib.import_module(module)
    imported = time.perf_counter()
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    tf.disable_v2_behavior()
    build_bert(tf)
    return {"import (s)": imported - start, "import (MB)": megabytes, "BERT graph (s)": time.perf_counter() - imported}


def best_of_runs(module: str) -> dict[str, float]:
    command = [sys.executable, __file__, module]
    runs = [json.loads(subprocess.run(command, capture_output=True, check=True).stdout) for _ in range(RUNS)]
    return {name: min(run[name] for run in runs) for name in runs[0]}


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(json.dumps(measure(sys.argv[1])))
    else:
        theirs, ours = map(best_of_runs, ENGINES)
        print(f"{'':16}{'TensorFlow':>12}{'Tensormill':>12}{'ratio':>8}")
        for name in ours:
            print(f"{name:16}{theirs[name]:12.3f}{ours[name]:12.3f}{theirs[name] / ours[name]:7.1f}x")
