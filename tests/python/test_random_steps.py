"""Random steps, against a NumPy model of the rules under "Variables" in docs/architecture.md.

TENSORMILL_TEST_SEEDS sets how many.
"""

import os
import random
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pytest

import tensormill as tf

VARIABLES = 3


@dataclass(eq=False)
class Value:
    tensor: tf.Tensor
    after: frozenset  # The writes that it depends on.
    compute: Callable | None = None  # From a Run. An alias has none.
    variable: int | None = None


@dataclass(eq=False)
class Write:
    variable: int
    after: frozenset
    apply: Callable  # From a Run and the variable's current value.
    is_assign: bool = False


def in_order(writes):
    before_assigns = {earlier for write in writes if write.is_assign for earlier in write.after}
    order = []
    while ready := [write for write in writes if write not in order and write.after <= set(order)]:
        order.append(min(ready, key=lambda write: 0 if write.is_assign else 1 if write in before_assigns else 2))
    return order


class Run:
    """The model of one step, or one iteration."""

    def __init__(self, writes, state, given):
        self.order, self.state, self.known = in_order(writes), state, dict(given)

    def once(self, key, compute):
        if key not in self.known:
            self.known[key] = compute(self)
        return self.known[key]

    def read(self, value, after=frozenset()):
        return self.once(value, value.compute) if value.variable is None else self.holds(value.variable, after)

    def holds(self, variable, after):
        writes = [write for write in self.order if write.variable == variable and write in after]
        if not writes:
            return self.state[variable]
        return self.once(writes[-1], lambda run: writes[-1].apply(run, run.before(writes[-1])))

    def before(self, write):
        return self.holds(write.variable, self.order[: self.order.index(write)])

    def final_state(self):
        return {variable: self.holds(variable, self.order) for variable in self.state}


class Builder:
    """Adds random ops to the graph, and their meaning to the model."""

    def __init__(self, rng, size, variables, values, depth=0):
        self.rng, self.size, self.variables, self.depth = rng, size, variables, depth
        self.values = values + [self.value_of(i, v.value(), frozenset()) for i, v in variables.items()]
        self.writes, self.effects = [], []
        self.controls, self.is_live = frozenset(), lambda run: True

    def is_resource(self, index):
        return hasattr(self.variables[index], "handle")

    def value_of(self, index, tensor, after):
        if self.is_resource(index):
            return Value(tf.convert_to_tensor(tensor), after, lambda run: run.holds(index, after))
        return Value(tensor, after, variable=index)

    def pick(self):
        return self.rng.choice(self.values)

    def after(self, *values):
        return self.controls.union(*(value.after for value in values))

    @contextmanager
    def following(self, values):
        outer, self.controls = self.controls, self.after(*values)
        with tf.control_dependencies([value.tensor for value in values]):
            yield
        self.controls = outer

    def grow(self, count):
        makers = [self.arithmetic, self.alias] + [self.write, self.write, self.read] * bool(self.variables)
        makers += [self.rng.choice([self.cond, self.loop])] * (self.depth < 2)
        for _ in range(count):
            controls = [self.pick() for _ in range(self.rng.choice([0, 0, 1, 2]))]
            with self.following(controls), tf.device(self.rng.choice(["", "", "", "/cpu:0", "/cpu:1"])):
                self.values += self.rng.choice(makers)()

    def computed(self, tensor, function, *inputs):
        after = self.after(*inputs)
        return Value(tensor, after, lambda run: function(*(run.read(value, after) for value in inputs)))

    def arithmetic(self):
        a, b = self.pick(), self.pick()
        shuffle = np.roll(np.arange(self.size), 1)
        build, function, *inputs = self.rng.choice(
            [
                (tf.add, np.add, a, b),
                (tf.subtract, np.subtract, a, b),
                (lambda x: tf.reverse(x, [0]), np.flip, a),
                (lambda x: tf.reshape(x, [-1]), np.copy, a),
                (lambda x: tf.gather(x, shuffle), lambda x: x[shuffle], a),
                (lambda x: tf.reshape(tf.py_func(lambda y: y, [x], tf.int32, False), [self.size]), np.copy, a),
            ]
        )
        return [self.computed(build(*(value.tensor for value in inputs)), function, *inputs)]

    def alias(self):
        a = self.pick()
        return [Value(tf.identity(a.tensor), self.after(a), lambda run: run.read(a), a.variable)]

    def read(self):
        index = self.rng.choice(list(self.variables))
        return [self.value_of(index, self.variables[index].read_value(), self.controls)]

    def add_write(self, variable, after, apply, is_assign=False):
        is_live = self.is_live
        self.writes.append(Write(variable, after, lambda run, old: apply(run, old) if is_live(run) else old, is_assign))
        return after | {self.writes[-1]}

    def write(self):
        index, a = self.rng.choice(list(self.variables)), self.pick()
        variable, kind = self.variables[index], self.rng.choice(["assign", "add", "scatter"])
        if kind == "scatter":
            rows = [self.rng.randrange(self.size) for _ in range(2)]
            a = self.computed(tf.slice(a.tensor, [0], [2]), lambda x: x[:2], a)
            tensor = tf.scatter_add(variable, rows, a.tensor)
        else:
            tensor = (tf.assign if kind == "assign" else tf.assign_add)(variable, a.tensor)
        after = self.after(a)

        def apply(run, old):
            new = np.zeros_like(old) if kind == "assign" else old.copy()
            np.add.at(new, rows if kind == "scatter" else slice(None), run.read(a, after))
            return new

        self.effects.append(self.value_of(index, tensor, self.add_write(index, after, apply, kind == "assign")))
        return self.effects[-1:]

    def cond(self):
        a = self.pick()
        total = self.computed(tf.reduce_sum(a.tensor), lambda x: x.sum(dtype=np.int32), a)
        test = self.computed(total.tensor % 3 > 0, lambda x: x % 3 > 0, total)
        results = {}

        def branch(taken_if):
            inner = Builder(self.rng, self.size, self.variables, [], self.depth + 1)
            inner.values, inner.writes, inner.controls = list(self.values), self.writes, test.after
            inner.is_live = lambda run: self.is_live(run) and run.read(test) == taken_if
            inner.grow(self.rng.randrange(3))
            with inner.following(inner.effects):
                result = inner.pick()
                results[taken_if] = inner.computed(tf.identity(result.tensor), np.copy, result)
            return results[taken_if].tensor

        tensor = tf.cond(test.tensor, lambda: branch(True), lambda: branch(False))
        self.effects.append(Value(tensor, self.after(*results.values()), lambda run: run.read(results[run.read(test)])))
        return self.effects[-1:]

    def loop(self):
        """One that touches at most one variable, and so is one read or one update."""
        touched = self.rng.sample(list(self.variables), self.rng.randint(0, min(1, len(self.variables))))
        initial, trips = [self.pick() for _ in range(self.rng.randint(1, 3))], self.rng.randrange(4)
        arguments, results, inner = [], [], None

        def body(i, *tensors):
            nonlocal inner
            arguments.extend(Value(tensor, frozenset()) for tensor in tensors)
            inner = Builder(self.rng, self.size, {i: self.variables[i] for i in touched}, arguments, self.depth + 1)
            inner.grow(self.rng.randrange(4))
            if touched and self.is_resource(touched[0]):  # A loop that only reads by handle never takes a copy.
                inner.write()
            results.extend(inner.pick() for _ in tensors)
            with inner.following(inner.effects + results + arguments):
                return i + 1, *(result.tensor for result in results)

        # A variable that a loop only passes on would stay an alias.
        initial = [self.computed(a.tensor * 1, np.copy, a) if a.variable is not None else a for a in initial]
        count, *tensors = tf.while_loop(lambda i, *_: i < trips, body, (0, *(value.tensor for value in initial)))
        after, write = self.after(*initial), None

        def iterate(run):
            values = [run.read(value) for value in initial]
            state = {i: run.before(write) if write else run.holds(i, after) for i in touched}
            for _ in range(trips):
                iteration = Run(inner.writes, state, zip(arguments, values, strict=True))
                values, state = [iteration.read(result, result.after) for result in results], iteration.final_state()
            return values, state

        done = after
        if inner.writes:
            done = self.add_write(touched[0], after, lambda run, _: run.once(iterate, iterate)[1][touched[0]])
            write = self.writes[-1]
        self.effects.append(Value(count, done, lambda run: trips))
        return [Value(t, done, lambda run, i=i: run.once(iterate, iterate)[0][i]) for i, t in enumerate(tensors)]


@pytest.mark.parametrize("seed", range(int(os.environ.get("TENSORMILL_TEST_SEEDS", "120"))))
def test_a_random_step_follows_the_rules(seed):
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    size = rng.choice([5, 5, 5, 20_000])
    fed, constant, *starts = numbers.integers(-1000, 1000, (2 + VARIABLES, size), np.int32)
    state, variables = dict(enumerate(starts)), {}
    for index, start in state.items():
        with tf.device(rng.choice(["/cpu:0", "/cpu:0", "/cpu:1"])):
            variables[index] = tf.Variable(start, use_resource=rng.random() < 0.5)
    given = {Value(tf.placeholder(tf.int32, [size]), frozenset()): fed}
    feeds = {value.tensor: fed.copy() for value in given}
    given[Value(tf.constant(constant), frozenset())] = constant
    builder = Builder(rng, size, variables, list(given))
    builder.grow(rng.randint(2, 12))
    fetches = [value for value in builder.values if rng.random() < 0.5]

    with tf.Session(config=tf.ConfigProto(device_count={"CPU": 2})) as session:
        session.run(tf.global_variables_initializer())
        for _ in range(2):
            run = Run(builder.writes, state, given)
            results, _ = session.run([[v.tensor for v in fetches], [v.tensor.op for v in builder.effects]], feeds)
            for value, result in zip(fetches, results, strict=True):
                np.testing.assert_array_equal(result, run.read(value, run.order), value.tensor.name)
            for result in results:
                result[...] = -1  # It is the caller's alone.
            state = run.final_state()
            np.testing.assert_equal(session.run(variables), state)
            np.testing.assert_array_equal(*feeds.values(), fed)
