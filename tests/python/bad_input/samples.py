"""Working uses of ops, as GraphDefs that a mutation can edit."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

import tensormill as tf
from bad_input.programs import PROGRAMS
from op_table.table import CASES, NAMES
from op_table.trial import Trial


@dataclass
class Sample:
    graph_def: object
    node: str  # The one to spoil.
    values: list  # Of its inputs. None for a variable, a handle or a variant.
    steps: list  # The names to fetch, a step for each.
    feeds: dict
    config: object = None


def is_plain(dtype):
    return dtype == dtype.base_dtype and dtype not in (tf.resource, tf.variant)


def _values(session, op, feeds):
    """An input that no step can fetch gets zeros."""
    values = []
    for tensor in op.inputs:
        value = None
        if is_plain(tensor.dtype):
            value = np.full((), b"" if tensor.dtype == tf.string else 0, tensor.dtype.as_numpy_dtype)
            with suppress(tf.errors.OpError, ValueError):
                value = np.asarray(session.run(tensor, feeds), value.dtype)
        values.append(value)
    return values


def _nodes(graph):
    return [op for op in graph.get_operations() if not op._node.is_in_function]


class Row:
    """A case of the op table, with its gradient. Its samples end at their node."""

    def __init__(self, case):
        self.trial = Trial(tf, case.function, case.inputs, "known", min(case.order, 1))
        self.nodes = _nodes(self.trial.graph)

    def sample(self, op):
        feeds = dict(self.trial.feeds)
        for seed in self.trial.stages[-1].seeds.values():
            if seed.shape.is_fully_defined():
                feeds[seed] = np.ones(seed.shape.as_list(), seed.dtype.as_numpy_dtype)
        setup = [] if self.trial.initializer is None else [self.trial.initializer.name]
        with tf.Session(graph=self.trial.graph) as session:
            session.run(setup, feeds)
            values = _values(session, op, feeds)
        graph_def = tf.graph_util.extract_sub_graph(self.trial.graph.as_graph_def(), [*setup, op.name])
        kept = {node.name for node in graph_def.node}
        outputs = [tensor.name for tensor in op.outputs if is_plain(tensor.dtype.base_dtype)]
        feeds = {tensor.name: value for tensor, value in feeds.items() if tensor.op.name in kept}
        return Sample(graph_def, op.name, values, [*setup, [op.name, *outputs]], feeds)


class Program:
    """One of `PROGRAMS`. Its samples take all its steps."""

    def __init__(self, program):
        self.graph = tf.Graph()
        with self.graph.as_default():
            self.steps = [[fetch.name for fetch in tf.nest.flatten(step)] for step in program()]
        self.nodes = _nodes(self.graph)

    def sample(self, op):
        config = tf.ConfigProto(operation_timeout_in_ms=100)  # A spoilt queue may wait for ever, as it should.
        with tf.Session(graph=self.graph, config=config) as session:
            values = _values(session, op, {})
        return Sample(self.graph.as_graph_def(), op.name, values, self.steps, {}, config)


def _is_small(case):
    return sum(array.size for array in case.inputs) < 5000


# By name, what makes each source of samples.
SOURCES = {
    **{name: (Row, case) for name, case in zip(NAMES, CASES, strict=True) if not case.fails and _is_small(case)},
    **{f"programs/{program.__name__}": (Program, program) for program in PROGRAMS},
}
