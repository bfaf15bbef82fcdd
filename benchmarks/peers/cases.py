"""Takes a workload's weights, feeds and first results from Tensormill, so that every peer runs the same model."""

import itertools
import pickle
from pathlib import Path

import numpy as np
from compare import CHECKED_STEPS, WORKLOADS_FILE, fastest_block, import_engine, load_workloads

WEIGHTED_OPS = {"Conv2D", "DepthwiseConv2dNative", "FusedBatchNorm", "MatMul", "SparseSoftmaxCrossEntropyWithLogits"}


def measure(step, feeds, seconds):
    """The first results of `step`, and its seconds once it has seen every feed. Each result is read as an array."""
    cycle = itertools.cycle(feeds)
    results = [np.array(step(next(cycle))) for _ in range(CHECKED_STEPS)]
    for feed in feeds:
        step(feed)
    return {"results": results, "step": fastest_block(lambda: step(next(cycle)), seconds)}


def run_ours(module, name, case_file, seconds):
    """Also writes the case: variables and then constant operands, in the order of their making, and the feeds."""
    tf = import_engine(module)
    with tf.Graph().as_default() as graph, tf.Session() as session:
        result, update, feeds = load_workloads(WORKLOADS_FILE)[name](tf, np.random.default_rng(0))
        operands = [t for op in graph.get_operations() if op.type in WEIGHTED_OPS for t in op.inputs]
        constants = [t for t in operands if t.op.type == "Const" and t.shape.num_elements()]
        session.run(tf.global_variables_initializer())
        weights = session.run(tf.trainable_variables() + constants)
        Path(case_file).write_bytes(pickle.dumps((weights, [tuple(feed.values()) for feed in feeds])))
        fetches = [result] if update is None else [result, update]
        return measure(lambda feed: session.run(fetches, feed)[0], feeds, seconds)


def run_peer(model, case_file, seconds):
    """`model(weights, feeds)` returns its step, and the feeds in the form in which the step takes them."""
    weights, feeds = pickle.loads(Path(case_file).read_bytes())
    step, feeds = model(weights, feeds)
    return measure(lambda feed: np.asarray(step(*feed)), feeds, seconds)
