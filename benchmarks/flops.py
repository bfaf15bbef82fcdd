"""Counts the arithmetic in a workload's products and convolutions, as written, from TensorFlow's trace of a run."""

import collections
import itertools
import math

import numpy as np


def matrix_product(op, a, b, result):
    transposed = op.get_attr("transpose_a" if op.type == "MatMul" else "adj_x")
    return math.prod(result) * a[-2 if transposed else -1]


# The multiplications of an op, from the shapes of its inputs and of its result.
MULTIPLICATIONS = {
    "MatMul": matrix_product,
    "BatchMatMulV2": matrix_product,
    "Conv2D": lambda op, x, kernel, y: math.prod(y) * math.prod(kernel[:3]),
    "Conv2DBackpropInput": lambda op, _, kernel, y, x: math.prod(y) * math.prod(kernel[:3]),
    "Conv2DBackpropFilter": lambda op, x, _, y, kernel: math.prod(y) * math.prod(kernel[:3]),
    "DepthwiseConv2dNative": lambda op, x, kernel, y: math.prod(y) * math.prod(kernel[:2]),
    "SparseTensorDenseMatMul": lambda op, indices, values, shape, b, result: values[0] * result[1],
}


def needed_products(graph, result):
    """Those that the result or a variable depends on. TensorFlow also runs some that only control edges lead to."""
    pending = [op for op in graph.get_operations() if any(t.dtype != t.dtype.base_dtype for t in op.inputs)]
    pending.append(result.op)
    needed = set()
    while pending:
        if (op := pending.pop()) not in needed:
            needed.add(op)
            pending += (t.op for t in op.inputs)
    return [op for op in needed if op.type in MULTIPLICATIONS]


def traced_shapes(tf, session, fetches, feed):
    """The shapes that each tensor had: one for every iteration, in a loop."""
    trace = tf.RunMetadata()
    session.run(fetches, feed, tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE), trace)
    shapes = collections.defaultdict(list)
    for device in trace.step_stats.dev_stats:
        for node in device.node_stats:
            for output in node.output:
                shape = [dimension.size for dimension in output.tensor_description.shape.dim]
                shapes[f"{node.node_name}:{output.slot}"].append(shape)
    for key, value in feed.items():
        parts = zip((key.indices, key.values), value, strict=False) if hasattr(key, "indices") else [(key, value)]
        shapes.update({tensor.name: [np.shape(part)] for tensor, part in parts})
    return shapes


def count_flops(tf, workload):
    """The FLOPs of a step, as the mean over the feeds."""
    config = tf.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
    with tf.Graph().as_default() as graph, tf.Session(config=config) as session:
        result, update, feeds = workload(tf, np.random.default_rng(0))
        products = needed_products(graph, result)
        session.run(tf.global_variables_initializer())
        total = 0
        for feed in feeds:
            shapes = traced_shapes(tf, session, [result] if update is None else [result, update], feed)
            for op in products:
                # A loop's invariants are traced once. What was not traced has a static shape.
                inputs = [itertools.cycle(shapes[t.name] or [t.shape]) for t in op.inputs]
                runs = zip(*inputs, shapes[op.outputs[0].name], strict=False)
                total += sum(int(MULTIPLICATIONS[op.type](op, *run)) for run in runs)
    return 2 * total / len(feeds)
