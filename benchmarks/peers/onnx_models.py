"""The inference workloads on ONNX Runtime, with all of its graph optimizations."""

import os

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from peers import cases, frozen_networks


class Layers:
    def __init__(self, weights):
        self.convolutions, self.head = frozen_networks.folded(weights), weights[-1]
        self.nodes, self.constants = [], []

    def constant(self, value):
        self.constants.append(numpy_helper.from_array(np.asarray(value, np.float32), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def node(self, op, *inputs, **attributes):
        self.nodes.append(helper.make_node(op, inputs, [f"n{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def conv(self, x, stride=1, depthwise=False):
        kernel, bias = next(self.convolutions)
        pads = np.repeat(frozen_networks.same_padding(0, len(kernel), stride), 2).tolist()  # Strided sizes are even.
        operands = self.constant(kernel.transpose(3, 2, 0, 1)), self.constant(bias)
        x = self.node("Conv", x, *operands, strides=[stride] * 2, pads=pads, group=len(bias) if depthwise else 1)
        return self.node("Clip", x, self.constant(0), self.constant(6))

    def pool(self, x):
        return self.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[0, 0, 1, 1])

    def merge(self, x, y):
        return self.node("Relu", self.node("Mul", self.node("Add", x, y), self.constant(0.5)))

    def classify(self, x):
        return self.node("MatMul", self.node("Flatten", self.node("GlobalAveragePool", x)), self.constant(self.head))


def infer(network):
    def model(weights, feeds):
        layers = Layers(weights)
        image = helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 3, 224, 224])
        logits = helper.make_tensor_value_info(network(layers, "image"), TensorProto.FLOAT, [1, 1000])
        graph = helper.make_graph(layers.nodes, network.__name__, [image], [logits], layers.constants)
        proto = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = len(os.sched_getaffinity(0))
        session = onnxruntime.InferenceSession(proto.SerializeToString(), options, ["CPUExecutionProvider"])
        return lambda x: session.run(None, {"image": x})[0], [(x.transpose(0, 3, 1, 2).copy(),) for (x,) in feeds]

    return model


MODELS = {"mobilenet_infer": infer(frozen_networks.mobilenet), "resnet50_infer": infer(frozen_networks.resnet50)}


def run(job):
    return cases.run_peer(MODELS[job.name], job)
