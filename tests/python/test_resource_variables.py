"""Variables that ops take by handle. op_table has their updates, and test_random_steps.py their order."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tensormill as tf
from recorded import numbers, recorded


def initialized(session, value, **options):
    variable = tf.Variable(value, use_resource=True, **options)
    session.run(variable.initializer)
    return variable


def read(handle):
    return tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf.float32)


@recorded
def test_the_nodes_are_tensorflows(tf):
    v = tf.Variable([[1.0, 2.0]], name="v", use_resource=True)
    w = tf.get_variable("w", [2], use_resource=True, initializer=tf.zeros_initializer(), caching_device="/cpu:0")
    uses = [v.value(), v.read_value(), w.value(), v.assign(v), tf.assign_add(v, v), tf.scatter_update(v, [0], v)]
    uses += [tf.gather(v, [0]), v.gather_nd([[0]]), tf.is_variable_initialized(v), v.handle]
    nodes = [(op.name, op.type) for op in tf.get_default_graph().get_operations() if "Var" in op.type]
    kept = [node for node in nodes if node[0].startswith(("v", "w"))]
    return kept, [(use.op.type, use.dtype, use.shape) for use in uses], v.op.get_attr("shared_name")


@recorded(cases={"reference": False, "resource": True})
def test_a_variable_comes_back_from_its_proto(tf, use_resource):
    with tf.variable_scope("outer", use_resource=use_resource):
        parts = tf.get_variable(
            "v", [4, 2], initializer=tf.ones_initializer(), partitioner=tf.fixed_size_partitioner(2), trainable=False
        )
    second = list(parts)[1]
    proto = second.to_proto("outer")
    v = type(second).from_proto(proto, import_scope="outer")
    with tf.Session() as session:
        session.run(v.initializer)
        values = session.run([v.assign_add(tf.ones([2, 2])), v.initial_value])
    block = v._get_save_slice_info()
    names = proto.variable_name, proto.initializer_name, proto.snapshot_name, v.name, block.full_name, block.spec
    return names, proto.is_resource, v.trainable, v.dtype, v.shape, values, second.to_proto("other") is None


@pytest.mark.usefixtures("without_gpus")
def test_reading_copies_nothing(session):
    v = initialized(session, np.ones(1 << 20, np.float32))
    first = tf.py_func(lambda x: x[0], [v], tf.float32)
    whole = v.read_value()
    looped = tf.while_loop(lambda x: x < 3, lambda x: x + whole[0] + v[1], [0.0])
    chosen = tf.cond(first > 0, lambda: whole[2], lambda: -whole[2])
    with tf.control_dependencies([looped, chosen]):
        during = tf.contrib.memory_stats.BytesInUse()
    with tf.control_dependencies([during]):
        last = whole[3]
    before = session.run(tf.contrib.memory_stats.BytesInUse())
    *results, most = session.run([looped, chosen, last, during])
    assert results == [4, 1, 1]
    assert most - before < 1 << 20


def test_a_read_keeps_its_value_while_another_step_writes(session):
    v = initialized(session, 1.0)
    go, done = tf.FIFOQueue(1, tf.int32), tf.FIFOQueue(1, tf.int32)
    old = v.value()
    with tf.control_dependencies([old]):
        signal = go.enqueue(0)
    with tf.control_dependencies([signal]), tf.control_dependencies([done.dequeue()]):
        values = [old * 1, v * 1]
    with tf.control_dependencies([go.dequeue()]), tf.control_dependencies([v.assign(2.0)]):
        write = done.enqueue(0)
    with ThreadPoolExecutor() as pool:
        writing = pool.submit(session.run, write)
        assert session.run(values) == [1, 2]
        writing.result()


def test_a_loop_can_write_a_variable_whose_old_value_it_takes(session):
    v = initialized(session, 1.0)
    old = v.value()

    def body(i):
        with tf.control_dependencies([v.assign_add(old)]):
            return i + 1

    session.run(tf.while_loop(lambda i: i < 3, body, [0]))
    assert session.run(v) == 4


def test_adding_is_atomic(session):
    v = initialized(session, np.zeros(1 << 15, np.int32))
    add = v.assign_add(tf.ones_like(v), read_value=False)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: session.run(add), range(200)))
    assert set(session.run(v)) == {200}


def test_a_handle_is_followed_through_aliases_branches_and_loops(session):
    v, flag = initialized(session, [1.0, 2.0]), tf.placeholder(tf.bool, [])
    handle, _ = tf.raw_ops.IdentityN(input=[tf.identity(v.handle), flag])
    handle = tf.cond(flag, lambda: handle, lambda: tf.identity(handle))
    _, handle, product = tf.while_loop(
        lambda i, *_: i < 2, lambda i, h, x: (i + 1, tf.identity(h), x * read(h)), [0, handle, tf.ones([2])]
    )
    total = product + read(handle)
    assert total.shape == [2]
    for value in False, True:
        np.testing.assert_equal(session.run([total, *tf.gradients(total, v)], {flag: value}), [[2, 6], [3, 5]])


def test_a_handle_that_is_chosen_in_the_step_is_refused(session):
    a, b = (initialized(session, 1.0).handle for _ in range(2))
    chosen = tf.cond(tf.constant(True), lambda: a, lambda: b)
    swapped = tf.while_loop(lambda i, *_: i < 1, lambda i, x, y: (i + 1, y, x), [0, a, b])[1]
    for handle in chosen, swapped, tf.FIFOQueue(1, tf.int32).queue_ref:
        with pytest.raises(tf.errors.UnimplementedError, match="handle of one variable"):
            session.run(read(handle))


def test_dtypes_and_shapes_must_be_the_variables(session):
    v, free = initialized(session, [1.0, 2.0]), initialized(session, [1.0], shape=tf.TensorShape(None))
    with pytest.raises(TypeError, match="variable of float32, not int32"):
        tf.raw_ops.ReadVariableOp(resource=v.handle, dtype=tf.int32)
    with pytest.raises(ValueError, match="shapes of both tensors"):
        v.assign([1.0])
    with pytest.raises(tf.errors.InvalidArgumentError, match="shapes of both tensors"):
        session.run(v.assign(tf.placeholder_with_default([1.0], None)))
    session.run(free.assign(tf.zeros([2, 3])))
    assert session.run(tf.raw_ops.VariableShape(input=free.handle)).tolist() == [2, 3]


def test_destroying(on_both):
    def program(tf):
        v = tf.Variable(1.0, use_resource=True)
        before = v.read_value()
        with tf.control_dependencies([before, tf.raw_ops.DisableCopyOnRead(resource=v.handle)]):
            destroy = tf.raw_ops.DestroyResourceOp(resource=v.handle, ignore_lookup_error=False)
        with tf.control_dependencies([destroy]):
            results = before + 1, v.is_initialized()
        with tf.Session() as session:
            session.run(v.initializer)
            seen = session.run(results)
            with pytest.raises(tf.errors.FailedPreconditionError):
                session.run(v)
            with pytest.raises(tf.errors.NotFoundError):
                session.run(tf.raw_ops.DestroyResourceOp(resource=v.handle, ignore_lookup_error=False))
        return seen

    ours, theirs = on_both(program)
    assert ours == theirs == (2, False)


def test_gradients_through_loops_and_branches(on_both):
    def program(tf):
        table, w, scale = (tf.Variable(numbers(*shape), use_resource=True) for shape in [(5, 2), (2, 2), (2,)])

        def inner(j, x):
            return j + 1, tf.tanh(tf.matmul(x, w))

        def body(i, x):
            x += tf.cond(i > 0, lambda: tf.gather(table, [i]), lambda: x * scale)
            return i + 1, tf.while_loop(lambda j, _: j < 2, inner, [0, x])[1]

        y = tf.while_loop(lambda i, _: i < 3, body, [0, tf.ones([1, 2])])[1]
        y += tf.raw_ops.ResourceGather(resource=w.handle, indices=[[1], [0]], dtype=tf.float32, batch_dims=0)[0]
        y += table.gather_nd([[1, 0], [1, 1]])
        gradients = [tf.convert_to_tensor(each) for each in tf.gradients(y, [table, w, scale])]
        with tf.Session() as session:
            session.run(tf.global_variables_initializer())
            return session.run(gradients)

    for ours, theirs in zip(*on_both(program), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-6)


def test_a_loops_gradient_keeps_a_variable_only_if_the_loop_writes_it(session):
    def gradient(writes):
        v, x = initialized(session, 2.0), tf.constant(1.0)

        def body(i, y):
            y *= v
            with tf.control_dependencies([y]), tf.control_dependencies([v.assign_add(1.0)] if writes else []):
                return i + 1, y

        y = tf.while_loop(lambda i, _: i < 3, body, [0, x])[1]
        with tf.control_dependencies([y]), tf.control_dependencies([v.assign(100.0)]):
            seed = tf.constant(1.0)
        first = tf.get_default_graph().version
        [result] = tf.gradients(y, x, seed)
        pushed = [op.inputs[1].op.type for op in y.graph.get_operations()[first:] if op.type == "TensorListPushBack"]
        return session.run(result), "ReadVariableOp" in pushed

    assert [gradient(False), gradient(True)] == [(8, False), (24, True)]


def test_an_old_variable_takes_any_shape(session):
    v = tf.raw_ops.Variable(shape=[], dtype=tf.float32)
    assert session.run(tf.assign(v, [1.0, 2.0])).tolist() == [1, 2]
