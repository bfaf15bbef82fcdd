"""Real TensorFlow in a process of its own, as the other party to the files that Tensormill reads and writes."""

import functools
import multiprocessing
import os
import threading
from concurrent.futures import ProcessPoolExecutor


def plain_config(tf):
    """TensorFlow then runs each op as it is written, on one thread."""
    config = tf.ConfigProto(inter_op_parallelism_threads=1, intra_op_parallelism_threads=1)
    config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    return config


def _end_with_parent():
    def watch():
        multiprocessing.parent_process().join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@functools.cache
def peer_process(name):
    """The same one for the same name."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _end_with_parent)


def _call(function, args):
    import tensorflow.compat.v1 as tf

    tf.disable_v2_behavior()
    with tf.Graph().as_default():
        return function(tf, *args)


def in_tensorflow(function, *args):
    """Gives `function(tf, *args)`, run in a new graph. The function must be defined at the top of a module."""
    return peer_process("tensorflow").submit(_call, function, args).result()
