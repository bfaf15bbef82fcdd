"""Times one worker against one parameter server, as two processes on loopback.

    python benchmarks/parameter_server.py tensormill
    unshare -n sh -c 'ip link set lo up; python benchmarks/parameter_server.py tensorflow.compat.v1'

TensorFlow's server listens on every interface, hence the namespace. Each case must first agree with one process.
"""

import argparse
import json
import socket
import subprocess
import sys
from functools import partial

from compare import agrees, import_engine, observe, time_workload
from workloads import deepfm_train, mlp_train


def round_trip(tf, rng):
    return tf.square(tf.Variable(0.0).assign_add(1.0)), None, [{}]


def pull_64_mb(tf, rng):
    table = tf.Variable(tf.ones([16 << 20]))
    return tf.reduce_max(tf.scatter_add(table, [12_345_678], [1.0])), None, [{}]


def placed(case, tf, rng):
    with tf.variable_scope(case.__name__), tf.device(tf.train.replica_device_setter(1)):
        return case(tf, rng)


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


def main(args):
    tf = import_engine(args.module)
    if args.serve:
        return tf.train.Server(json.loads(args.serve), "ps").join()
    cluster = {"ps": [free_address()], "worker": [free_address()]}
    with subprocess.Popen([sys.executable, __file__, args.module, "--serve", json.dumps(cluster)]) as ps:
        try:
            worker = tf.train.Server(cluster, "worker")
            for case in round_trip, pull_64_mb, mlp_train, deepfm_train:
                split = partial(placed, case)
                assert agrees(observe(tf, split, worker.target), observe(tf, case)), f"{case.__name__} differs"
                seconds = time_workload(tf, split, args.seconds, target=worker.target)["step"]
                alone = time_workload(tf, case, args.seconds / 4)["step"]
                print(
                    f"{case.__name__:14}{seconds * 1000:9.3f} ms a step, and {alone * 1000:.3f} in one process",
                    flush=True,
                )
        finally:
            ps.kill()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("module", help="tensormill or tensorflow.compat.v1")
    parser.add_argument("--seconds", type=float, default=2.0, help="to time each case")
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    main(parser.parse_args())
