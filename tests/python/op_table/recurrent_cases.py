"""The fused cells, the fused products, and the arrays and stacks of TensorFlow 1's loops."""

import numpy as np

from op_table.case import Case, integers, normal, raw

i32, i64 = np.int32, np.int64
BAD = "InvalidArgumentError"

LSTM = "x", "cs_prev", "h_prev", "w", "wci", "wcf", "wco", "b"
GATES = "i", "cs", "f", "o", "ci", "co"
GRU = "x", "h_prev", "w_ru", "w_c", "b_ru", "b_c"


def arrays(*shapes):
    return [normal(*shape, seed=i) / 2 for i, shape in enumerate(shapes)]


def lstm_arrays(*steps):
    return arrays((*steps, 2, 3), (2, 5), (2, 5), (8, 20), (5,), (5,), (5,), (20,))


def states(op, **options):
    """The cell and the output, which alone have gradients."""
    return lambda tf, *tensors: raw(op, *LSTM, **options)(tf, *tensors)[1::5]


def one_block_step(**options):
    def function(tf, x, *others):
        return [state[0] for state in states("BlockLSTM", seq_len_max=1, **options)(tf, x[None], *others)]

    return function


def with_gates_swapped(tf, x, cell, output, w, wci, wcf, wco, b):
    """BlockLSTMV2 through BlockLSTM, since TensorFlow differentiates it as if its gates were in that op's order."""
    order = np.arange(20).reshape(4, 5)[[0, 2, 1, 3]].ravel()
    w, b = tf.gather(w, order, axis=1), tf.gather(b[None], order, axis=1)[0]
    return states("BlockLSTM", seq_len_max=3, forget_bias=0, cell_clip=0)(tf, x, cell, output, w, wci, wcf, wco, b)


def plain_gru(tf, x, h, w_ru, w_c, b_ru, b_c):
    r, u = tf.split(tf.sigmoid(tf.concat([x, h], 1) @ w_ru + b_ru), 2, 1)
    return u * h + (1 - u) * tf.tanh(tf.concat([x, h * r], 1) @ w_c + b_c)


GRU_ARRAYS = arrays((2, 3), (2, 5), (8, 10), (8, 5), (10,), (5,))
PEEPING = {"use_peephole": True, "cell_clip": 0.4}

CASES = [
    Case("LSTM cell", raw("LSTMBlockCell", *LSTM, forget_bias=0.3, **PEEPING), *lstm_arrays(), order=0),
    Case("LSTM cell's gradient", states("LSTMBlockCell"), *lstm_arrays(), order=1, reference=one_block_step()),
    Case(
        "LSTMBlockCellGrad",
        raw("LSTMBlockCellGrad", *LSTM, *GATES, "cs_grad", "h_grad", use_peephole=True),
        *lstm_arrays(),
        *arrays(*[(2, 5)] * 8),
        order=0,
    ),
    Case("LSTM cell of other sizes", raw("LSTMBlockCell", *LSTM), normal(2, 4), *lstm_arrays()[1:], fails=BAD),
    Case("BlockLSTM", raw("BlockLSTM", *LSTM, seq_len_max=3), *lstm_arrays(3), order=0),
    Case("BlockLSTM stops early", states("BlockLSTM", seq_len_max=2, **PEEPING), *lstm_arrays(3), order=0),
    Case("BlockLSTM's gradient", states("BlockLSTM", seq_len_max=3, **PEEPING), *lstm_arrays(3), order=1, rtol=3e-5),
    Case("BlockLSTMV2", states("BlockLSTMV2", seq_len_max=3), *lstm_arrays(3), order=0),
    Case(
        "BlockLSTMV2's gradient",
        states("BlockLSTMV2", seq_len_max=3),
        *lstm_arrays(3),
        order=1,
        rtol=3e-5,
        reference=with_gates_swapped,
        static=True,
    ),
    Case("BlockLSTM past the end", raw("BlockLSTM", *LSTM, seq_len_max=4), *lstm_arrays(3), fails=BAD),
    Case("GRU cell", raw("GRUBlockCell", *GRU), *GRU_ARRAYS, order=0),
    Case(
        "GRU's gradient", lambda *args: raw("GRUBlockCell", *GRU)(*args)[3], *GRU_ARRAYS, order=1, reference=plain_gru
    ),
    Case("GRU of other sizes", raw("GRUBlockCell", *GRU), normal(2, 4), *GRU_ARRAYS[1:], fails=BAD),
]


def fused(op, stages, **attrs):
    def function(tf, x, weights, *args):
        names = ("a", "b") if op == "_FusedMatMul" else ("input", "filter")
        counted = {"num_args": len(args)} if op == "_FusedConv2D" else {}
        return raw(op, *names, args=list(args), fused_ops=stages, name="fused", **counted, **attrs)(tf, x, weights)

    return function


def normalized_convolution(tf, x, weights, scale, offset, mean, variance):
    y = tf.nn.conv2d(x, weights, 1, "SAME")
    return tf.nn.leaky_relu(tf.nn.batch_normalization(y, mean, variance, offset, scale, 1e-4))


WINDOW = {"strides": [1, 1, 1, 1], "padding": "SAME"}
CASES += [
    Case(
        "_FusedMatMul",
        fused("_FusedMatMul", ["BiasAdd", "Add", "Relu"], transpose_b=True),
        *arrays((2, 3), (4, 3), (4,), (2, 4)),
        order=0,
        reference=lambda tf, a, b, bias, other: tf.nn.relu(tf.matmul(a, b, transpose_b=True) + bias + other),
    ),
    Case(
        "_FusedConv2D",
        fused("_FusedConv2D", ["FusedBatchNorm", "LeakyRelu"], **WINDOW),
        *arrays((2, 5, 5, 3), (2, 2, 3, 4), (4,), (4,), (4,)),
        np.float32([1, 2, 3, 4]),
        order=0,
        reference=normalized_convolution,
    ),
    Case(
        "_FusedDepthwiseConv2dNative",
        fused("_FusedDepthwiseConv2dNative", ["BiasAdd", "Elu"], **WINDOW),
        *arrays((2, 5, 5, 3), (2, 2, 3, 1), (3,)),
        order=0,
        reference=lambda tf, x, weights, bias: tf.nn.elu(tf.nn.depthwise_conv2d(x, weights, **WINDOW) + bias),
    ),
    Case("fused without its bias", fused("_FusedMatMul", ["BiasAdd"]), *arrays((2, 3), (3, 4)), fails=BAD),
]


def filled_array(tf, size, writer, *arguments, **options):
    handle, flow = tf.raw_ops.TensorArrayV3(size=size, dtype=tf.float32, clear_after_read=False, **options)
    names = {"Write": ("index", "value"), "Scatter": ("indices", "value"), "Split": ("value", "lengths")}[writer]
    return {
        "handle": handle,
        "flow_in": raw(f"TensorArray{writer}V3", *names, handle=handle, flow_in=flow)(tf, *arguments),
    }


def scatter_and_read(tf, rows, index):
    array = filled_array(tf, 4, "Scatter", [2, 0, 3], rows, identical_element_shapes=True)
    read = [tf.raw_ops.TensorArrayReadV3(index=i, dtype=tf.float32, **array) for i in (index, 2, 2)]
    return read[0] * read[1] * read[2], tf.raw_ops.TensorArraySizeV3(**array)


def write_and_gather(size, **options):
    def function(tf, row):
        array = filled_array(tf, size, "Write", 2, row, element_shape=[3], **options)
        return tf.raw_ops.TensorArrayGatherV3(indices=[2, 0], dtype=tf.float32, element_shape=[3], **array) ** 2

    return function


def split_and_join(tf, rows, lengths):
    whole, parts = tf.raw_ops.TensorArrayConcatV3(dtype=tf.float32, **filled_array(tf, 3, "Split", rows, lengths))
    return whole * whole, parts


def write_twice(tf, row):
    return tf.raw_ops.TensorArrayWriteV3(index=0, value=row, **filled_array(tf, 1, "Write", 0, row))


def read_unwritten(tf, row):
    return tf.raw_ops.TensorArrayReadV3(index=1, dtype=tf.float32, **filled_array(tf, 2, "Write", 0, row))


def closed_array(tf, row):
    array = filled_array(tf, 1, "Write", 0, row)
    with tf.control_dependencies([array["flow_in"]]):
        closed = tf.raw_ops.TensorArrayCloseV3(handle=array["handle"])
    with tf.control_dependencies([closed]):
        return tf.identity(row)


def stacking(capacity, pops):
    def function(tf, *values):
        handle = tf.raw_ops.StackV2(max_size=capacity, elem_type=tf.int32)
        results = [handle]
        for value in [*values, *[None] * pops]:
            with tf.control_dependencies(results):
                if value is None:
                    results.append(tf.raw_ops.StackPopV2(handle=handle, elem_type=tf.int32))
                else:
                    results.append(tf.raw_ops.StackPushV2(handle=handle, elem=value))
        with tf.control_dependencies(results):
            closed = tf.raw_ops.StackCloseV2(handle=handle)
        with tf.control_dependencies([closed]):
            return [tf.identity(result) for result in results[1:]]

    return function


CASES += [
    Case("array scatter and read", scatter_and_read, normal(3, 2), i32(3), order=1),
    Case("array read outside", scatter_and_read, normal(3, 2), i32(4), fails=True),
    Case("array write and gather", write_and_gather(3), normal(3), order=1),
    Case("array that grows", write_and_gather(0, dynamic_size=True), normal(3), order=1),
    Case("array write outside", write_and_gather(2), normal(3), fails=True),
    Case("array write of another shape", write_and_gather(3), normal(4), fails=True),
    Case("array split and concat", split_and_join, normal(5, 2), i64([2, 0, 3]), order=1),
    Case("array split unevenly", split_and_join, normal(5, 2), i64([2, 1, 3]), fails=True),
    Case("array written twice", write_twice, normal(2), fails=True),
    Case("array read unwritten", read_unwritten, normal(2), fails=True),
    Case("array closed", closed_array, normal(2), order=0),
    Case("stack", stacking(-1, 2), integers(2), integers(3, 1)),
    Case("stack overflow", stacking(1, 0), integers(2), integers(3), fails=True),
    Case("stack underflow", stacking(-1, 2), integers(2), fails=True),
]
