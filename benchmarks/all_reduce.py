"""The median time of one all-reduce. Run it as `tensormill launch --workers 2 benchmarks/all_reduce.py`."""

import statistics
import time

import tensormill as tf


def seconds(session: tf.Session, step: tf.Operation) -> float:
    start = time.perf_counter()
    session.run(step)
    return time.perf_counter() - start


def main() -> None:
    with tf.Session() as session:
        for elements, runs in (1, 2000), (1 << 20, 100), (1 << 24, 9):
            values = tf.Variable(tf.ones([elements]))
            step = tf.collectives.allreduce(values, average=False).op
            session.run(values.initializer)
            median = statistics.median(seconds(session, step) for _ in range(runs))
            if tf.collectives.rank() == 0:
                print(f"{4 * elements:>10} bytes  {median * 1e3:8.2f} ms")


if __name__ == "__main__":
    main()
