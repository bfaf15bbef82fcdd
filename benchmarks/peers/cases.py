"""Takes a workload's weights, feeds and first results from Tensormill, so that every peer runs the same model."""

import contextlib
import functools
import itertools
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import large_workloads
import numpy as np
from compare import CHECKED_STEPS, OURS, WORKLOADS_FILE, fastest_block, import_engine, load_workloads

WEIGHTED_OPS = {"Conv2D", "DepthwiseConv2dNative", "FusedBatchNorm", "MatMul", "SparseSoftmaxCrossEntropyWithLogits"}
LARGE = {workload.__name__: workload for workload in large_workloads.WORKLOADS}


def do_nothing():
    pass


@dataclass
class Job:
    """One workload, as every engine is to run it."""

    name: str
    case_file: str
    seconds: float
    gpu: bool = False
    tf32: bool = False
    size: str = "full"  # Of a large workload.
    passes: int = 1  # Over the feeds, to warm up.
    is_greedy: bool = False  # There is no room for two engines' steps, so each only compiles before its turn.
    wait_for_turn: Callable = do_nothing  # Returns once the machine is otherwise idle. Later calls return at once.

    def compiled(self):
        if self.is_greedy:
            self.wait_for_turn()


def measure(job, step, feeds, finish):
    """The first results of `step`, and its seconds once it has seen every feed. Each result is read as an array."""
    cycle = itertools.cycle(feeds)
    results = [np.array(step(next(cycle))) for _ in range(CHECKED_STEPS)]
    for feed in feeds * job.passes:
        step(feed)
    finish()
    job.wait_for_turn()
    return {"results": results, "step": fastest_block(lambda: step(next(cycle)), job.seconds, finish)}


@contextlib.contextmanager
def our_session(job, gpu):
    """Gives the engine, an initialised session, the fetches of a step, and the feeds."""
    tf = import_engine(OURS)
    workload = functools.partial(LARGE[job.name], size=job.size) if job.name in LARGE else None
    config = tf.ConfigProto(device_count={"GPU": int(gpu)})
    if job.tf32:
        tf.config.experimental.enable_tensor_float_32_execution(True)
    with tf.Graph().as_default(), tf.Session(config=config) as session:
        if gpu and not any(device.device_type == "GPU" for device in session.list_devices()):
            raise RuntimeError("Tensormill finds no GPU")
        result, update, feeds = (workload or load_workloads(WORKLOADS_FILE)[job.name])(tf, np.random.default_rng(0))
        session.run(tf.global_variables_initializer())
        yield tf, session, [result] if update is None else [result, update], feeds


def write_case(job):
    """Variables and then constant operands, in the order of their making, and the feeds."""
    with our_session(job, gpu=False) as (tf, session, _, feeds):
        operands = [t for op in session.graph.get_operations() if op.type in WEIGHTED_OPS for t in op.inputs]
        constants = [t for t in operands if t.op.type == "Const" and t.shape.num_elements()]
        weights = session.run(tf.trainable_variables() + constants)
        Path(job.case_file).write_bytes(pickle.dumps((weights, [tuple(feed.values()) for feed in feeds])))
    return True


def run_ours(job):
    with our_session(job, job.gpu) as (tf, session, fetches, feeds):
        # A GPU does its work in order, so a variable arrives only after every update.
        smallest = sorted(tf.trainable_variables(), key=lambda variable: variable.shape.num_elements())[:1]
        finish = functools.partial(session.run, [tf.reshape(variable, [-1])[:1] for variable in smallest])
        job.compiled()  # It compiles in its first step.
        return measure(job, lambda feed: session.run(fetches, feed)[0], feeds, finish if job.gpu else do_nothing)


def run_peer(model, job, finish=do_nothing):
    """`model(weights, feeds)` returns its step, and the feeds in the form in which the step takes them."""
    weights, feeds = pickle.loads(Path(job.case_file).read_bytes())
    step, feeds = model(weights, feeds)
    return measure(job, lambda feed: np.asarray(step(*feed)), feeds, finish)
