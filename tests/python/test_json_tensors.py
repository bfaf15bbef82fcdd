"""The JSON codec, with Python's json module as the other party."""

import base64
import json

import ml_dtypes
import numpy as np
import pytest

import tensormill as tf
from tensormill import _core

ROWS, COLUMNS = _core.JsonForm.ROWS, _core.JsonForm.COLUMNS


def encoded(text):
    return text if isinstance(text, bytes) else text.encode()


def parse(text, dtype=tf.float32):
    return _core.parse_json_tensor(encoded(text), "x", dtype.as_datatype_enum)


def request(text, **dtypes):
    tensors = _core.JsonRequest(encoded(text)).tensors({name: each.as_datatype_enum for name, each in dtypes.items()})
    return {name: np.asarray(tensor).tolist() for name, tensor in tensors.items()}


def reply(form=COLUMNS, **tensors):
    return _core.json_reply(tensors, form).decode()


def written(array):
    return reply(x=array).removeprefix('{"outputs":').removesuffix("}")


def refusal(function, *args, **kwargs):
    with pytest.raises(tf.errors.InvalidArgumentError) as caught:
        function(*args, **kwargs)
    return caught.value.message


@pytest.mark.parametrize(
    "text",
    [
        '{"instances": [[1, 2], [3, 4]]}',
        '{"instances": [{"x": [1, 2]}, {"x": [3, 4]}]}',
        '{"inputs": [[1, 2], [3, 4]]}',
        '{"inputs": {"other": [{"a": null}], "\\u0078": [[1, 2], [3, 4]]}, "note": {"inputs": 0}}',
        '\ufeff\r\n{\r\n\t"inputs" : [ [ 1.0 , 2e0 ] , [ 0.3E+1 , 4 ] ]\r\n}\r\n',
    ],
)
def test_every_spelling_of_one_input(text):
    assert request(text, x=tf.float32) == {"x": [[1, 2], [3, 4]]}


def test_rows_and_columns_of_several_inputs_agree():
    rows = '{"instances": [{"n": 1, "s": ["a", {"b64": "/wA="}]}, {"s": ["\\u00e9", ""], "n": 2}]}'
    columns = '{"inputs": {"n": [1, 2], "s": [["a", {"b64": "/wA="}], ["é", ""]]}}'
    for text in rows, columns:
        assert request(text, n=tf.int8, s=tf.string) == {"n": [1, 2], "s": [[b"a", b"\xff\0"], ["é".encode(), b""]]}


def test_bytes_are_not_taken_for_named_inputs():
    assert request('{"instances": [{"b64": "YQ=="}, "b", {"x": {"b64": "Yw"}}]}', x=tf.string) == {
        "x": [b"a", b"b", b"c"]
    }
    assert request('{"inputs": {"b64": "YQ=="}}', x=tf.string) == {"x": b"a"}
    assert request('{"inputs": {"b64": "YQ=="}}', b64=tf.string) == {"b64": b"YQ=="}


def test_a_request_names_its_form_and_signature_before_it_is_typed():
    parsed = _core.JsonRequest(b'{"instances": [1], "signature_name": "other"}')
    assert (parsed.form, parsed.signature_name, parsed.names) == (ROWS, "other", [])
    assert _core.JsonRequest(b'{"instances": [{"b": [1], "a": {"b64": ""}}, {"c": 1}]}').names == ["b", "a"]
    assert _core.JsonRequest(b'{"inputs": {"b64": ""}}').names == []
    assert parsed.tensors({"x": tf.int32.as_datatype_enum})["x"].dtype == np.int32
    with pytest.raises(tf.errors.FailedPreconditionError):
        parsed.tensors({})


@pytest.mark.parametrize("shape", [(), (0,), (2, 0), (1, 3, 2), (1,) * 32])
def test_shapes_survive(shape):
    array = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    assert json.loads(written(array)) == array.tolist()
    np.testing.assert_array_equal(parse(written(array), tf.int64), array, strict=True)


@pytest.mark.parametrize("name", ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"])
def test_integers_are_exact_to_their_ends(name):
    ends = [int(np.iinfo(name).min), int(np.iinfo(name).max)]
    assert parse(str(ends), tf.as_dtype(name)).tolist() == ends
    assert json.loads(written(np.array(ends, name))) == ends
    for beyond in ends[0] - 1, ends[1] + 1, 10**30:
        message = refusal(parse, f"[0, {beyond}]", tf.as_dtype(name))
        assert message == f"{beyond} does not fit in {name}, at input 'x'[1]"


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
def test_floats_keep_their_bits(dtype):
    values = np.frombuffer(np.random.default_rng(0).bytes(40_000), dtype)
    with np.errstate(invalid="ignore"):
        values = np.concatenate([values[~np.isnan(values)], np.array([np.inf, -np.inf, -0.0], dtype)])
    text = written(values)
    assert parse(text, tf.as_dtype(dtype)).tobytes() == values.tobytes()
    assert np.array(json.loads(text)).astype(dtype).tobytes() == values.tobytes()


def test_floats_are_written_short_and_stay_floats():
    assert written(np.float32([0.1, 1, -0.0, 1e20, np.nan, -np.inf])) == "[0.1,1.0,-0.0,1e+20,NaN,-Infinity]"
    assert written(np.float16([0.1, 65504])) == "[0.1,65500.0]"
    assert written(np.array(0.1 + 0.2)) == "0.30000000000000004"
    assert np.isnan(parse("NaN"))


def test_a_float_is_rounded_once():
    assert parse("1.00000005960464478") == np.nextafter(np.float32(1), np.float32(2))  # Through a double it gives 1.
    assert parse("[1e-60, -1e-999]").tobytes() == np.float32([0, -0.0]).tobytes()


def test_plain_decimals_convert_as_those_with_an_exponent_do():
    rng = np.random.default_rng(0)
    lower = np.exp(rng.uniform(-9, 25, 3000)).astype(np.float32)
    ties = (lower.astype(np.float64) + np.nextafter(lower, np.float32(np.inf))) / 2
    numbers = [f"{tie * sign:.{rng.integers(20)}f}" for tie in ties for sign in (1, -1)]
    numbers += ["0", "-0", "-0.0", "9007199254740993", "16777217", "9" * 19, "9" * 20, "1.000000059604644776"]
    for dtype in tf.float32, tf.float64:
        plain, spelled = (parse(f"[0,{ending.join(numbers)}{ending}0]", dtype) for ending in (",", "e0,"))
        assert plain.tobytes() == spelled.tobytes()
    for malformed in "01", "-", "1.", "-.5", "1.e3", "1.2.3", "1x", "+1":
        for dtype in tf.float32, tf.int32:
            assert "input 'x'[1]" in refusal(parse, f"[0, {malformed}]", dtype)


def test_strings_are_text_where_they_can_be():
    text = 'a"\\\n\0\x1b\x7f\x9bé😀'
    strings = np.array([text.encode(), b"\xff"], object)
    assert json.loads(written(strings)) == [text, {"b64": "/w=="}]
    assert written(strings).isprintable()
    assert parse(written(strings), tf.string).tolist() == strings.tolist()
    assert base64.b64decode(json.loads(reply(image_bytes=strings))["outputs"][0]["b64"]) == text.encode()


def test_replies_have_the_form_of_the_request():
    a, b = np.array([True, False]), np.int32([[1], [2]])
    assert reply(ROWS, a=a) == '{"predictions":[true,false]}'
    assert reply(ROWS, a=a, b=b) == '{"predictions":[{"a":true,"b":[1]},{"a":false,"b":[2]}]}'
    assert reply(COLUMNS, a=a, b=b) == '{"outputs":{"a":[true,false],"b":[[1],[2]]}}'
    assert "'b' has 1 rows, but 'a' has 2" in refusal(reply, ROWS, a=a, b=b[:1])
    assert "'b' is a scalar" in refusal(reply, ROWS, a=a, b=np.array(1))
    assert "complex64 output 'z'" in refusal(reply, z=np.complex64([1]))
    with pytest.raises(tf.errors.ResourceExhaustedError, match="'x' makes the JSON larger"):
        written(np.zeros((2**40, 0)))


@pytest.mark.parametrize(
    ("text", "dtype", "message"),
    [
        ("[[1, 2], [3]]", tf.float32, "Ragged lists: expected 2 items, not 1, at input 'x'[1]"),
        ("[[1], 2]", tf.float32, "Ragged lists: expected a list at input 'x'[1]"),
        ("[1, [2]]", tf.float32, "Ragged lists: expected a number, not a list, at input 'x'[1]"),
        ("[[], [[]]]", tf.float32, "Ragged lists: expected a number, not a list, at input 'x'[1][0]"),
        ("[[], [1]]", tf.float32, "Ragged lists: expected 0 items, not 1, at input 'x'[1]"),
        ("[1.0]", tf.int32, "Expected an integer, not 1.0, at input 'x'[0]"),
        ("NaN", tf.int32, "Expected an integer, not NaN, at input 'x'"),
        ("null", tf.float32, "Expected a number, not null, at input 'x'"),
        ('"1"', tf.float32, "Expected a number, not a string, at input 'x'"),
        ("[1,000]", tf.float32, "Expected a number, not 000, at input 'x'[1]"),
        ("\x1b", tf.float32, "Expected a number, not \\x1b, at input 'x'"),
        ("1", tf.bool, "Expected true or false, not 1, at input 'x'"),
        ("1e39", tf.float32, "1e39 does not fit in float32, at input 'x'"),
        ("70000", tf.float16, "70000 does not fit in float16, at input 'x'"),
        ('{"b64": "!"}', tf.string, "Invalid base64 at input 'x'"),
        ('{"b64": "", "y": 1}', tf.string, """Expected a string or {"b64": "..."}, not an object, at input 'x'"""),
        ("1", tf.complex64, "JSON cannot hold complex64 input 'x'"),
        ("[" * 100_000 + "]" * 100_000, tf.float32, "Lists nest more than 32 deep in input 'x'"),
        ("[1,\n 2,]", tf.float32, "Invalid JSON near line 2, column 4"),
        ("[1] [2]", tf.float32, "Invalid JSON near line 1, column 5"),
        ("1, 2", tf.float32, "Invalid JSON near line 1, column 4"),
        ("[[1], [", tf.float32, "Invalid JSON at its end: is it cut short?"),
        (" \n", tf.float32, "The JSON is empty"),
        ("[1]".encode("utf-16"), tf.float32, "The JSON is not UTF-8 text"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_bad_tensor_is_refused_with_its_place(text, dtype, message):
    assert refusal(parse, text, dtype) == message


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": 1, "b": 2}', 'either "instances" or "inputs"'),
        ('{"inputs": {}, "instances": []}', 'either "instances" or "inputs"'),
        ('{"instances": []}', "a list that is not empty"),
        ('{"instances": [1]}', "Expected an object of the inputs ['a', 'b'], not 1, in instance 0"),
        ('{"instances": [{"a": 1, "b": 2}, {"a": 1}]}', "Input 'b' is missing from instance 1"),
        ('{"instances": [{"a": 1, "b": 2, "c": 3}]}', "Unknown input 'c' in instance 0"),
        ('{"instances": [{"a": 1, "b": [2]}, {"a": 1, "b": [2, 3]}]}', "1 items, not 2, at input 'b'[1]"),
        ('{"inputs": {"a": 1, "b": 2, "a": 3}}', "Input 'a' is given twice"),
        ('{"inputs": {"a": 1, "b": 2}, "signature_name": 1}', '"signature_name" must be a string'),
        ('{"inputs": {"a": 1, "b": 2}} more', "Invalid JSON near line 1, column 30"),
    ],
)
def test_a_bad_request_is_refused(text, message):
    assert message in refusal(request, text, a=tf.int32, b=tf.int32)


def test_a_damaged_request_is_refused_or_read_as_python_reads_it():
    text = b'{"instances": [{"n": [[1, -20], [3.5, 4e2]], "s": {"b64": "YQ=="}}, {"n": [[5, 6], [7, 8]], "s": "b"}]}'
    random = np.random.default_rng(0)
    accepted = 0
    for _ in range(5000):
        damaged = bytearray(text)
        for start in random.integers(len(text), size=random.integers(1, 3)):
            damaged[start : start + random.integers(3)] = random.choice(
                list(b'[]{},:" 019.e-'), random.integers(2)
            ).tolist()
        try:
            tensors = request(bytes(damaged), n=tf.float64, s=tf.string)
        except tf.errors.InvalidArgumentError:
            continue
        accepted += 1
        assert tensors["n"] == [row["n"] for row in json.loads(damaged, parse_int=float)["instances"]], damaged
    assert accepted > 100
