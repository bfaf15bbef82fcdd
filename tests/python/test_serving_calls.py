"""The model server's gRPC methods, through TensorFlow Serving's own client."""

import json
import os
from pathlib import Path

import grpc
import numpy as np
import pytest
from tensorflow import make_tensor_proto, train
from tensorflow_serving.apis import classification_pb2, get_model_metadata_pb2, inference_pb2, regression_pb2

import tensormill as tf
from serving_client import fails, model_config, outputs_of, predict_request, serving, write_model

CORPUS = Path(__file__).parents[3] / "shared/corpus/saved_models"
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES = [*INTEGERS, "float16", "float32", "float64", "bool", "complex64", "complex128"]
LIMIT = 1 << 20
X = np.float32([[1, 2], [3, 4]])
CLASSIFY, REGRESS = "tensorflow/serving/classify", "tensorflow/serving/regress"


def signatures():
    x, serialized = tf.placeholder(tf.float32, [None, 2]), tf.placeholder(tf.string, [None])
    features = tf.parse_example(serialized, {name: tf.FixedLenFeature([1], tf.float32, [0]) for name in "ab"})
    value = features["a"] + 10 * features["b"]
    labels = tf.tile([["up", "down"]], [tf.shape(value)[0], 1])
    any_value = {dtype: tf.placeholder(dtype) for dtype in [*DTYPES, "string"]}
    count = tf.Variable(0)
    return {
        "serving_default": ({"x": x}, {"half": x / 2, "sum": tf.reduce_sum(x, 1)}),
        "classes": tf.saved_model.classification_signature_def(serialized, labels, tf.concat([value, -value], 1)),
        "value": tf.saved_model.regression_signature_def(serialized, value),
        "aliases": ({"a": x, "b": x}, {"y": x + 1}),
        "count": ({"x": x}, {"count": tf.assign_add(count, 1)}),
        **{dtype: ({"x": value}, {"y": tf.identity(value)}) for dtype, value in any_value.items()},
    }


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    write_model(folder / "007", signatures)
    return folder


@pytest.fixture(scope="module", params=["direct", "batched"])
def client(base, request):
    limit = f"--grpc_channel_arguments=grpc.max_receive_message_length={LIMIT}"
    with serving(f"--model_base_path={base}", limit, f"--enable_batching={request.param == 'batched'}") as client:
        yield client


def example(**values):
    return train.Example(features={"feature": {name: {"float_list": {"value": [v]}} for name, v in values.items()}})


def spec(signature):
    return {"name": "default", "signature_name": signature}


def test_predict_echoes_what_it_used_and_lists_every_element(client):
    response = client.predictions.Predict(predict_request({"x": np.float32([[2, 2], [2, 2]])}))
    used = response.model_spec
    assert (used.name, used.version.value, used.signature_name) == ("default", 7, "serving_default")
    assert response.outputs["half"].float_val == [1, 1, 1, 1] and response.outputs["sum"].float_val == [4, 4]
    assert list(client.predict({"x": X}, only=["sum"], version=7)) == ["sum"]


def test_every_dtype_comes_back_from_every_form(client):
    for dtype in DTYPES:
        for value in np.arange(6).reshape(2, 3).astype(dtype), np.ones((), dtype), np.ones((0, 2), dtype):
            listed = client.predictions.Predict(predict_request({"x": value}, signature=dtype)).outputs["y"]
            assert not listed.tensor_content
            np.testing.assert_array_equal(client.predict({"x": listed}, signature=dtype)["y"], value, strict=True)
    words = np.array([b"\xff\0", b""], object)
    assert client.predict({"x": words}, signature="string")["y"].tolist() == words.tolist()
    assert client.predict({"x": make_tensor_proto(3.0, shape=[2, 2])})["sum"].tolist() == [6, 6]


def test_large_and_compressed_requests(client):
    value = np.random.default_rng(0).random((2, 100_000), np.float32)
    for compression in grpc.Compression:
        request = predict_request({"x": value}, signature="float32")
        assert (outputs_of(client.predictions.Predict(request, compression=compression))["y"] == value).all()


def test_replies_can_be_packed_and_method_names_checked(base):
    flags = "--enable_serialization_as_tensor_content", "--enable_signature_method_name_check=true"
    with serving(f"--model_base_path={base}", *flags) as client:
        assert client.predictions.Predict(predict_request({"x": X})).outputs["half"].tensor_content == (X / 2).tobytes()
        examples = {"example_list": {"examples": [example()]}}
        with fails("INVALID_ARGUMENT", f"is for '{REGRESS}'"):
            client.predictions.Classify(
                classification_pb2.ClassificationRequest(model_spec=spec("value"), input=examples)
            )


def test_of_two_inputs_that_name_one_tensor_the_last_counts(client):
    assert (client.predict({"a": X * 0, "b": X}, signature="aliases")["y"] == X + 1).all()


def test_loading_does_not_run_a_signature_that_changes_state(client):
    assert [client.predict({"x": X}, signature="count")["count"] for _ in range(2)] == [1, 2]


def test_bad_requests_get_their_status(client):
    cut = make_tensor_proto(X)
    cut.tensor_content = cut.tensor_content[:-1]
    for code, text, inputs, options in [
        ("NOT_FOUND", "'other'", {"x": X}, {"model": "other"}),
        ("NOT_FOUND", "Version 8", {"x": X}, {"version": 8}),
        ("NOT_FOUND", "éé", {"x": X}, {"model": "a" + "é" * 2000}),
        ("INVALID_ARGUMENT", "no name", {"x": X}, {"model": ""}),
        ("INVALID_ARGUMENT", "label 'canary'", {"x": X}, {"label": "canary"}),
        ("FAILED_PRECONDITION", "signature 'other'", {"x": X}, {"signature": "other"}),
        ("INVALID_ARGUMENT", "'x' is missing", {}, {}),
        ("INVALID_ARGUMENT", "no input 'z'", {"x": X, "z": X}, {}),
        ("INVALID_ARGUMENT", "'x' must be float32", {"x": np.int32(X)}, {}),
        ("INVALID_ARGUMENT", "'x' must have shape", {"x": X[0]}, {}),
        ("INVALID_ARGUMENT", "holds 15 bytes, in the input 'x'", {"x": cut}, {}),
        ("INVALID_ARGUMENT", "input 'x'", {"x": type(cut)()}, {}),
        ("INVALID_ARGUMENT", "no output 'z'", {"x": X}, {"only": ["z"]}),
        ("INVALID_ARGUMENT", "twice", {"x": X}, {"only": ["sum", "sum"]}),
    ]:
        with fails(code, text):
            client.predict(inputs, **options)
    with fails("INVALID_ARGUMENT", "not a message"):
        client.channel.unary_unary("/tensorflow.serving.PredictionService/Predict")(b"\xff\xff")
    with fails("UNIMPLEMENTED"):
        client.channel.unary_unary("/tensorflow.serving.PredictionService/Guess")(b"")


def test_requests_past_the_limit_are_refused(client):
    large = predict_request({"x": np.zeros((LIMIT, 2), np.float32)})
    with fails("RESOURCE_EXHAUSTED"):
        client.predictions.Predict(large)
    with fails("RESOURCE_EXHAUSTED", "inflates"):
        client.predictions.Predict(large, compression=grpc.Compression.Gzip)
    with fails("RESOURCE_EXHAUSTED", "input 'x'"):
        client.predict({"x": make_tensor_proto(1.0, shape=[1 << 28, 2])})
    with fails("RESOURCE_EXHAUSTED", "input 'x'"):
        client.predict({"x": make_tensor_proto("a" * 5000, shape=[5000])}, signature="string")
    with fails("RESOURCE_EXHAUSTED", "too many parts"):
        client.channel.unary_unary("/tensorflow.serving.PredictionService/Predict")(b"\x12\x02\x12\x00" * 200_000)
    assert client.predict({"x": X})["sum"].tolist() == [3, 7]


def test_classify_regress_and_both(client):
    examples = {"example_list_with_context": {"examples": [example(a=1), example(a=2, b=3)], "context": example(b=5)}}
    classes = client.predictions.Classify(
        classification_pb2.ClassificationRequest(model_spec=spec("classes"), input=examples)
    )
    assert [[(c.label, c.score) for c in row.classes] for row in classes.result.classifications] == [
        [("up", 51), ("down", -51)],
        [("up", 32), ("down", -32)],
    ]
    values = client.predictions.Regress(regression_pb2.RegressionRequest(model_spec=spec("value"), input=examples))
    assert [regression.value for regression in values.result.regressions] == [51, 32]

    def infer(*tasks, input=examples):
        tasks = [{"model_spec": spec(signature), "method_name": method} for signature, method in tasks]
        return client.predictions.MultiInference(inference_pb2.MultiInferenceRequest(tasks=tasks, input=input)).results

    first, second = infer(("classes", CLASSIFY), ("value", REGRESS))
    assert (first.classification_result, first.model_spec) == (classes.result, classes.model_spec)
    assert (second.regression_result, second.model_spec) == (values.result, values.model_spec)
    with fails("INVALID_ARGUMENT", "Two tasks"):
        infer(("value", REGRESS), ("value", REGRESS))
    with fails("INVALID_ARGUMENT", "'classes' or 'scores'"):
        infer(("value", CLASSIFY), ("classes", CLASSIFY))
    with fails("INVALID_ARGUMENT", "no examples"):
        infer(("value", REGRESS), input={})


def test_metadata_and_health(client):
    def ask(*fields):
        request = get_model_metadata_pb2.GetModelMetadataRequest(model_spec=spec(""), metadata_field=fields)
        return client.predictions.GetModelMetadata(request)

    response, definitions = ask("signature_def"), get_model_metadata_pb2.SignatureDefMap()
    assert response.model_spec.version.value == 7 and response.metadata["signature_def"].Unpack(definitions)
    assert definitions.signature_def["value"].method_name == REGRESS
    assert [d.size for d in definitions.signature_def["serving_default"].inputs["x"].tensor_shape.dim] == [-1, 2]
    for fields in (), ("other",):
        with fails("INVALID_ARGUMENT", "signature_def"):
            ask(*fields)
    assert client.health() == client.health(b"\n\x0cModelService") == b"\x08\x01"
    with fails("NOT_FOUND"):
        client.health(b"\n\x01x")


def arrays(path):
    with np.load(path) as archive:
        return [archive[f"arr_{i}"] for i in range(len(archive.files))]


@pytest.mark.skipif(not CORPUS.exists(), reason="The corpus is not here")
def test_the_corpus_gets_tensorflows_answers(tmp_path):
    cases = {folder.name: json.loads((folder / "case.json").read_text()) for folder in sorted(CORPUS.iterdir())}
    for name in cases:
        (tmp_path / name).mkdir()
        os.symlink(CORPUS / name / "model", tmp_path / name / "1")
    for tags in {",".join(case["tags"]) for case in cases.values()}:
        names = [name for name, case in cases.items() if ",".join(case["tags"]) == tags]
        (tmp_path / "config").write_text(model_config(**{name: tmp_path / name for name in names}))
        flags = f"--model_config_file={tmp_path}/config", f"--saved_model_tags={tags}"
        with serving(*flags) as client:
            for name in names:
                case = cases[name]
                inputs = dict(zip(case["feeds"], arrays(CORPUS / name / "inputs.npz"), strict=True))
                outputs = client.predict(inputs, model=name, signature=case["signature"], only=case["fetches"])
                for fetch, expected in zip(case["fetches"], arrays(CORPUS / name / "expected.npz"), strict=True):
                    assert outputs[fetch].shape == expected.shape, name
                    if expected.dtype.kind in "fc":
                        np.testing.assert_allclose(outputs[fetch], expected, 1e-3, case.get("atol", 1e-4), err_msg=name)
                    else:
                        assert outputs[fetch].tolist() == expected.tolist(), name
