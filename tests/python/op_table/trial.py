"""Builds and runs one case on one engine, which is either Tensormill or TensorFlow."""

from dataclasses import dataclass

import numpy as np

from op_table.case import uniform


def _partly_known(shape, index):
    """Each input forgets another axis, so that shape rules have something to merge."""
    return [None if axis == index % len(shape) else extent for axis, extent in enumerate(shape)]


KNOWLEDGE = {
    "known": lambda shape, index: shape,
    "partly known": _partly_known,
    "unknown": lambda shape, index: None,
}


def knowledges(case):
    return ["known"] if case.static or not case.inputs else list(KNOWLEDGE)


@dataclass
class Stage:
    """The outputs of a case, or their derivatives of one order. A derivative that does not exist is None."""

    tensors: list
    is_sparse: list
    seeds: dict  # For each tensor of the stage before, by position, a placeholder for the gradient that reaches it.


class Trial:
    def __init__(self, tf, function, inputs, knowledge, order, device=None):
        self.tf = tf
        self.graph = tf.Graph()
        with self.graph.as_default(), tf.device(device):
            xs = [
                tf.placeholder(tf.as_dtype(array.dtype), KNOWLEDGE[knowledge](array.shape, index))
                for index, array in enumerate(inputs)
            ]
            self.feeds = dict(zip(xs, inputs, strict=True))
            outputs = function(tf, *xs)
            self.stages = [self._stage(outputs if isinstance(outputs, (list, tuple)) else [outputs], {})]
            self._differentiate([x for x in xs if x.dtype.is_floating], order)
            self.initializer = tf.global_variables_initializer() if tf.global_variables() else None

    def _stage(self, values, seeds):
        tensors = [None if value is None else self.tf.convert_to_tensor(value) for value in values]
        return Stage(tensors, [isinstance(value, self.tf.IndexedSlices) for value in values], seeds)

    def _differentiate(self, xs, order):
        """Each order is also taken by the seeds of the one before, which tests the gradient ops' own gradients."""
        for _ in range(order if xs else 0):
            ys = {i: y for i, y in enumerate(self.stages[-1].tensors) if y is not None and y.dtype.is_floating}
            if not ys:
                return
            seeds = {i: self.tf.placeholder(y.dtype.base_dtype, y.shape) for i, y in ys.items()}
            self.stages.append(self._stage(self.tf.gradients(list(ys.values()), xs, list(seeds.values())), seeds))
            xs = xs + list(seeds.values())

    def session(self, config=None):
        return self.tf.Session(graph=self.graph, config=config)

    def run(self, config=None):
        with self.session(config) as session:
            return self.run_in(session, self.feeds)

    def run_in(self, session, feeds):
        """The values of each stage."""
        feeds = dict(feeds)
        results = []
        if self.initializer is not None:
            session.run(self.initializer, feeds)
        for stage in self.stages:
            for i, seed in stage.seeds.items():
                like = results[-1][i]
                feeds[seed] = uniform(*like.shape, dtype=like.dtype, seed=(len(results), i))
            values = iter(session.run([t for t in stage.tensors if t is not None], feeds))
            results.append([None if t is None else _as_array(next(values)) for t in stage.tensors])
        return results


def _as_array(value):
    return np.array(value, object) if isinstance(value, bytes) else np.asarray(value)
