"""The paths into TensorFlow's insides that programs import."""

import gc
import sys
from importlib import import_module

import numpy as np
import pytest

import tensormill
from recorded import error_of, evaluate, numbers, recorded


def inside(tf, path):
    return import_module(f"{tf.__name__}.python.{path}")


def test_every_source_of_every_view_resolves():
    from tensormill.framework.views import View, _resolve

    for package in ["python", "core", *(f"contrib.{name}" for name in dir(tensormill.contrib))]:
        import_module(f"tensormill.{package}")
    views = [module for module in sys.modules.values() if isinstance(module, View)]
    assert len(views) > 100
    paths = {path for view in views for path in (*view._sources, *view._renamed.values())}
    assert [path for path in sorted(paths) if error_of(lambda path=path: _resolve(path))] == []


@recorded
def test_shape_helpers(tf):
    shapes = inside(tf, "framework.tensor_shape")
    return shapes.scalar(), shapes.vector(None), shapes.matrix(2, 3), shapes.as_shape([4]), shapes.as_dimension(5)


def test_nothing_is_eager():
    assert inside(tensormill, "eager.context").executing_eagerly() is False


@recorded
def test_resource_scatters(tf):
    ops = inside(tf, "ops.resource_variable_ops")
    v = ops.ResourceVariable(numbers(3, 2), trainable=False)
    results = []
    for scatter in ops.resource_scatter_add, ops.resource_scatter_sub, ops.resource_scatter_update:
        with tf.control_dependencies([scatter(v.handle, [2, 0], numbers(2, 2, seed=1))]):
            results.append(v.value())
    return [evaluate(tf, result) for result in results]


@recorded
def test_defun(tf):
    function = inside(tf, "framework.function")

    @function.Defun(tf.float32, tf.float32, noinline=True)
    def both(a, b):
        return a + b, a * b

    x = tf.constant(numbers(3))
    total, product = both(x, 2.0, name="call")
    return product.name, evaluate(tf, [total, product, tf.gradients(product, x)]), error_of(lambda: both(x))


@recorded
def test_defun_makes_a_sparse_gradient_dense(tf):
    function = inside(tf, "framework.function")

    @function.Defun(
        python_grad_func=lambda op, dy: tf.convert_to_tensor(dy), shape_func=lambda op: [op.inputs[0].shape]
    )
    def dense(x):
        return x

    x = tf.constant(numbers(3, 2))
    y = dense(x)
    [gradient] = tf.gradients(tf.gather(y, [2, 2]), x)
    return y.shape, isinstance(gradient, tf.Tensor), evaluate(tf, gradient)


@recorded
def test_defun_with_its_own_gradient(tf):
    Defun = inside(tf, "framework.function").Defun
    x, scale = tf.constant(numbers(3)), tf.placeholder_with_default(3.0, [])

    @Defun(tf.float32, tf.float32)
    def gradient(x, dy):
        return 5 * x * dy

    @Defun(tf.float32, grad_func=gradient)
    def square(x):
        return x * x

    @Defun(python_grad_func=lambda op, dy: (dy * op.outputs[0], 7 * op.inputs[1]))
    def scaled(x):
        return x * scale

    branch = tf.cond(scale > 0, lambda: square(x) + square(x), lambda: x)
    return evaluate(tf, [tf.gradients(square(x), x), tf.gradients(scaled(x), [x, scale]), tf.gradients(branch, x)])


def test_defun_refuses_what_it_does_not_know():
    with pytest.raises(ValueError, match="colour"):
        inside(tensormill, "framework.function").Defun(colour=1)


def test_the_bare_events_writer(tmp_path):
    writer = inside(tensormill, "pywrap_tensorflow").EventsWriter(bytes(tmp_path / "log"))
    writer.InitWithSuffix(b".a")
    writer.WriteEvent(tensormill.Event(step=np.int64(3)))
    writer.Flush()
    [file] = tmp_path.iterdir()
    assert bytes(file) == writer.FileName() and file.match("log.out.tfevents.*.a")
    writer.Close()
    assert [event.step for event in tensormill.train.summary_iterator(file)] == [0, 3]


def test_all_reduce():
    nccl = inside(tensormill, "ops.nccl_ops")
    values, tensors = numbers(2, 3), []
    for index, value in enumerate(values):
        with tensormill.device(f"/cpu:{index}"):
            tensors.append(tensormill.constant(value))
    run = tensormill.Session(config=tensormill.ConfigProto(device_count={"CPU": 2})).run
    for name in "sum", "prod", "min", "max":
        results = getattr(nccl, f"all_{name}")(tensors)
        assert [each.device for each in results] == [each.device for each in tensors]
        np.testing.assert_allclose(run(results), [getattr(values, name)(0)] * 2)
    np.testing.assert_allclose(run(nccl.broadcast(nccl.reduce_sum(tensors))), values.sum(0))
    np.testing.assert_array_equal(run(tensormill.gradients(nccl.all_sum(tensors), tensors)), np.full((2, 3), 2))


@pytest.mark.usefixtures("without_gpus")
def test_memory_statistics(session):
    stats = tensormill.contrib.memory_stats
    gauges = stats.BytesInUse(), stats.MaxBytesInUse(), stats.BytesLimit()
    variable = tensormill.Variable(tensormill.random_uniform([1 << 20]))
    gc.collect()
    before, _, _ = session.run(gauges)
    with tensormill.Session() as other:
        other.run(variable.initializer)
        during, _, _ = session.run(gauges)
    after, peak, limit = session.run(gauges)
    assert max(before, after) + (4 << 20) - 1000 < during <= peak < limit


def test_the_horizon_of_compatibility():
    compat = tensormill.compat
    with compat.forward_compatibility_horizon(2030, 1, 2):
        assert compat.forward_compatible(2030, 1, 1) and not compat.forward_compatible(2030, 1, 2)
    assert compat.forward_compatible(2019, 1, 1) and not compat.forward_compatible(2030, 1, 1)


def test_keywords_from_before_1_0(session):
    tf, x = tensormill, numbers(4, 1, 1, 1)
    assert tf.concat(concat_dim=1, values=[x, x]).shape == [4, 2, 1, 1]
    losses = [tf.nn.sigmoid_cross_entropy_with_logits(logits=x, **{key: abs(x)}) for key in ("labels", "targets")]
    np.testing.assert_array_equal(*session.run(losses))
    assert len(tf.Summary.FromString(session.run(tf.summary.image("x", x, max_images=4))).value) == 4
    with pytest.raises(TypeError, match="needs an axis"):
        tf.concat([x, x])
