"""`python -m bad_input --seeds 0 10`, from tests/python. Prints each finding, and fails if there is one."""

import argparse
import collections
import multiprocessing
import os
import random
import resource
import signal
import sys
import tempfile
from contextlib import contextmanager, suppress

import numpy as np

import tensormill as tf
from bad_input.mutations import Mutant
from bad_input.samples import SOURCES

MEMORY = 3 << 30  # So that sizes which are merely large fail as absurd ones do.
CPU_SECONDS = 4
WALL_SECONDS = 120


@contextmanager
def refusals():
    """Lets through only the errors that blame Tensormill."""
    try:
        yield
    except (tf.errors.InternalError, tf.errors.UnknownError):
        raise
    except (tf.errors.OpError, ValueError, TypeError, MemoryError):
        pass


def gradient_of(op):
    ys, xs = ([tensor for tensor in tensors if tensor.dtype.is_floating] for tensors in (op.outputs, op.inputs))
    with refusals(), suppress(LookupError):
        return [gradient for gradient in tf.gradients(ys, xs) if gradient is not None]
    return []


def run(mutant, sample, with_gradient):
    steps = sample.steps
    with tf.Graph().as_default() as graph, refusals():
        tf.import_graph_def(mutant.graph_def, name="")
        if with_gradient:
            steps = [*steps, gradient_of(graph.get_operation_by_name(mutant.node.name))]
        with tf.Session(graph=graph, config=sample.config) as session:
            for step in steps:
                with refusals():
                    session.run(step, mutant.feeds)


def targets(options):
    """For each seed, some nodes of each op: the seed, the source's name, the source and the node."""
    for seed in range(*options.seeds):
        choice = random.Random(seed)
        names = [name for name in SOURCES if name.startswith(options.source)]
        uses = collections.Counter()
        for name in choice.sample(names, round(len(names) * options.share)):
            kind, definition = SOURCES[name]
            source = kind(definition)
            for op in {op.type: op for op in choice.sample(source.nodes, len(source.nodes))}.values():
                if uses[op.type] < options.uses and (not options.ops or op.type in options.ops):
                    uses[op.type] += 1
                    yield seed, name, source, op


class Watch:
    """What the child is doing, in memory that the parent shares."""

    def __init__(self):
        self.next = multiprocessing.RawValue("q")  # The first mutant of this target that has not been started.
        self.story = multiprocessing.RawArray("c", 2000)

    def start(self, story):
        self.next.value += 1
        self.story.value = story.encode()[:1999]
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        signal.alarm(WALL_SECONDS)


def child(seed, name, source, op, options, watch):
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())  # Some ops print.
    np.seterr(all="ignore")
    try:
        sample = source.sample(op)
        for index in range(watch.next.value, options.mutants):
            choice = random.Random(f"{seed} {name} {op.name} {index}")
            mutant = Mutant(sample, choice)
            watch.start(str(mutant))
            run(mutant, sample, with_gradient=choice.random() < 0.25)
    except Exception as error:
        watch.story.value = f"{error!r:.300} from {watch.story.value.decode()}".encode()[:1999]
        os._exit(1)
    os._exit(0)


def findings_in(target, options, watch):
    watch.next.value = 0
    while watch.next.value < options.mutants:
        first = watch.next.value
        watch.story.value = b"the sample itself"
        with tempfile.TemporaryDirectory() as folder:
            if (pid := os.fork()) == 0:
                os.chdir(folder)
                child(*target, options, watch)
            status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        if status != 0:
            yield f"{signal.Signals(-status).name if status < 0 else 'Raised'}: {watch.story.value.decode()}"
        if watch.next.value == first:
            return


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs=2, default=[0, 1], metavar=("FIRST", "END"))
    parser.add_argument("--ops", nargs="+", help="only these ops")
    parser.add_argument("--source", default="", help="only the cases and programs whose names start so")
    parser.add_argument("--share", type=float, default=1, help="of the cases and programs, for each seed")
    parser.add_argument("--uses", type=int, default=1, help="of each op, for each seed")
    parser.add_argument("--mutants", type=int, default=40, help="of each use")
    options = parser.parse_args()
    watch, ops, mutants, findings = Watch(), set(), 0, 0
    for target in targets(options):
        seed, name, _, op = target
        for finding in findings_in(target, options, watch):
            print(f"Seed {seed}, {name}. {finding}", flush=True)
            findings += 1
        ops.add(op.type)
        mutants += watch.next.value
    print(f"{findings} findings in {mutants} mutants of {len(ops)} ops")
    return findings > 0


if __name__ == "__main__":
    sys.exit(main())
