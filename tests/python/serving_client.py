"""TensorFlow Serving's own client, and small models to serve it."""

import contextlib

import grpc
import numpy as np
import pytest
from google.protobuf import text_format
from tensorflow import make_ndarray, make_tensor_proto
from tensorflow_serving.apis import get_model_status_pb2, model_management_pb2, predict_pb2
from tensorflow_serving.apis.model_service_pb2_grpc import ModelServiceStub
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

import tensormill as tf
from model_server import ModelServer

FOREVER = np.int64([1 << 60])


def write_model(folder, build, **options):
    """`build` gives the signatures by name: each a SignatureDef, or the inputs and outputs of one for Predict."""
    with tf.Graph().as_default(), tf.Session() as session:
        signatures = {
            name: tf.saved_model.predict_signature_def(*signature) if isinstance(signature, tuple) else signature
            for name, signature in build().items()
        }
        session.run(tf.global_variables_initializer())
        builder = tf.saved_model.Builder(str(folder))
        builder.add_meta_graph_and_variables(session, ["serve"], signatures, **options)
        builder.save()


def write_adder(folder, offset):
    """Its default signature gives y = x + offset, and `spin` takes as many turns of a loop as it is told."""

    def build():
        x, turns = tf.placeholder(tf.float32, [None]), tf.placeholder(tf.int64, [1])
        loop = tf.while_loop(lambda i, _: i < turns[0], lambda i, s: (i + 1, tf.sin(s)), [np.int64(0), 1.0])
        return {
            "serving_default": ({"x": x}, {"y": x + tf.Variable(float(offset))}),
            "spin": ({"turns": turns}, {"sine": loop[1]}),
        }

    write_model(folder, build)


def model_config(**models):
    """Each model is its base path, or that and more of its config."""
    entries = [(name, *(model if isinstance(model, tuple) else (model, ""))) for name, model in models.items()]
    configs = [
        f"config {{ name: '{n}' base_path: '{p}' model_platform: 'tensorflow' {more} }}" for n, p, more in entries
    ]
    return f"model_config_list {{ {' '.join(configs)} }}"


def predict_request(inputs, model="default", signature="", version=None, label=None, only=()):
    request = predict_pb2.PredictRequest(output_filter=only)
    request.model_spec.name, request.model_spec.signature_name = model, signature
    if version is not None:
        request.model_spec.version.value = version
    if label is not None:
        request.model_spec.version_label = label
    for name, value in inputs.items():
        request.inputs[name].CopyFrom(value if hasattr(value, "tensor_shape") else make_tensor_proto(value))
    return request


def outputs_of(response):
    return {name: make_ndarray(tensor) for name, tensor in response.outputs.items()}


@contextlib.contextmanager
def fails(code, text=""):
    with pytest.raises(grpc.RpcError) as failure:
        yield
    assert (failure.value.code().name, text in failure.value.details()) == (code, True), failure.value.details()


class Client:
    def __init__(self, server, channel):
        self.server, self.channel = server, channel
        self.predictions, self.models = PredictionServiceStub(channel), ModelServiceStub(channel)

    def predict(self, inputs, timeout=60, **spec):
        return outputs_of(self.predictions.Predict(predict_request(inputs, **spec), timeout))

    def start(self, inputs, timeout=60, **spec):
        return self.predictions.Predict.future(predict_request(inputs, **spec), timeout)

    def offset(self, **spec):
        """Of an adder."""
        return self.predict({"x": np.float32([0])}, **spec)["y"][0]

    def statuses(self, model="default"):
        request = get_model_status_pb2.GetModelStatusRequest(model_spec={"name": model})
        return {status.version: status for status in self.models.GetModelStatus(request, 60).model_version_status}

    def available(self, model="default"):
        return [version for version, status in self.statuses(model).items() if status.state == status.AVAILABLE]

    def reload(self, **models):
        request = model_management_pb2.ReloadConfigRequest()
        text_format.Parse(model_config(**models), request.config)
        return self.models.HandleReloadConfigRequest(request, 60)

    def health(self, request=b""):
        """The bytes of the reply: field 1 is 1 if it is serving, and 2 if not."""
        return self.channel.unary_unary("/grpc.health.v1.Health/Check")(request, 60)


DIRECT = [("grpc.enable_http_proxy", 0), ("grpc.max_receive_message_length", -1)]


@contextlib.contextmanager
def serving(*flags, **options):
    with ModelServer(*flags, **options) as server, grpc.insecure_channel(f"127.0.0.1:{server.port}", DIRECT) as channel:
        yield Client(server, channel)
