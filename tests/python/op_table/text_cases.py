"""Strings, hashes and parsing."""

import gzip
import zlib

import numpy as np

import tensormill
from op_table.case import Case, call, integers, normal, raw, strings


def texts(*values):
    return np.array([value.encode() if isinstance(value, str) else value for value in values], object)


def parts(result):
    """The tensors of a SparseTensor, or of nested tuples and dicts of tensors and SparseTensors."""
    if hasattr(result, "dense_shape"):
        return [result.indices, result.values, result.dense_shape]
    if isinstance(result, dict):
        return parts([result[key] for key in sorted(result)])
    return [tensor for item in result for tensor in parts(item)] if isinstance(result, (list, tuple)) else [result]


def flat(function):
    return lambda tf, *tensors: parts(function(tf, *tensors))


def feature(values):
    if values is None:
        return tensormill.train.Feature()
    kind = {bytes: "bytes_list", float: "float_list", int: "int64_list"}[type(values[0]) if values else float]
    return tensormill.train.Feature(**{kind: {"value": values}})


def features(**values):
    return tensormill.train.Features(feature={key: feature(value) for key, value in values.items()})


def example(**values):
    return tensormill.train.Example(features=features(**values)).SerializeToString()


def sequence(context, **lists):
    lists = {key: tensormill.train.FeatureList(feature=map(feature, steps)) for key, steps in lists.items()}
    lists = tensormill.train.FeatureLists(feature_list=lists)
    return tensormill.train.SequenceExample(context=features(**context), feature_lists=lists).SerializeToString()


WORDS = texts("", "a", " Two  words\t", "héllo wörld", ",a,,b;c,", b"\0\xff", "exactly8", "x" * 100)
LENGTHS = texts(*(bytes(range(200 - n, 200)) for n in range(140)))
SCALAR = np.array(b"a.b", object)

STRING_CASES = [
    Case("as_string of floats", call("as_string"), np.float32([0, -1.5, 1e20, np.inf])),
    Case("as_string padded", call("as_string", 2, width=9, fill="0"), normal(2, 3, dtype=np.float64)),
    Case("as_string scientific", call("as_string", scientific=True), normal(3)),
    Case("as_string shortest", call("as_string", shortest=True), np.float32([1e-7, 0.25])),
    Case("as_string of int64", call("as_string", width=3), np.int64([-(2**63), 7, 2**63 - 1])),
    Case("as_string of int8", call("as_string"), integers(4, dtype=np.int8)),
    Case("as_string of bools", call("as_string"), [True, False]),
    Case("as_string of complex", call("as_string", 1), np.complex64([1 - 2j])),
    Case("as_string with a bad fill", call("as_string", width=4, fill="n"), [1], fails=True),
    Case("as_string with a precision", call("as_string", 2), [1], fails=True),
    Case("format", lambda tf, *x: tf.strings.format("{} and {}!", x, summarize=2), normal(2, 5, 6), texts('a"\n', "b")),
    Case("format all", lambda tf, *x: tf.strings.format("%%%", x, "%", -1), integers(9), True, np.zeros((0, 2))),
    Case("format too few", lambda tf, x: tf.strings.format("{}{}", x), [1], fails=True),
    Case("to_number", call("string_to_number"), texts(" 1.5 ", "+1", "-2e-3", ".5", "inf", "nan", "1e50")),
    Case("to_number int64", call("string_to_number", np.int64), texts(" -9223372036854775808", "007 ")),
    *(
        Case(f"to_number {x!r}", call("string_to_number", np.int32), texts(x), fails=True)
        for x in ("", "1.0", "2147483648")
    ),
    Case("join", lambda tf, *x: tf.string_join([x[0], "-", x[1]], ", "), strings(2, 3), strings(2, 3)),
    Case("join a fed scalar", lambda tf, *x: tf.string_join(x), SCALAR, strings(3)),
    Case("join unlike", lambda tf, *x: tf.string_join(x), strings(2), strings(3), fails=True),
    *(
        Case(f"reduce_join {axis}", call("reduce_join", axis, separator="|"), strings(2, 3, 2))
        for axis in (None, -1, [0, 2], [2, 0])
    ),
    Case("reduce_join keeping", call("reduce_join", 1, True), strings(2, 3)),
    Case("reduce_join nothing", call("reduce_join", 1), strings(2, 0)),
    Case("reduce_join twice", call("reduce_join", [0, 0]), strings(2, 2), fails="ValueError", static=True),
    *(
        Case(f"string_split {sep!r} {skips}", flat(call("string_split", sep, skips)), WORDS)
        for sep in (None, ",;", "")
        for skips in (True, False)
    ),
    *(
        Case(
            f"split {sep!r} {limit}",
            flat(call("strings.split", sep, limit)),
            WORDS,
            reference=raw("StringSplitV2", "input", sep=sep, maxsplit=limit),
        )
        for sep, limit in (("", -1), (",", -1), (",", 0), (",", 1), (",,", -1))
    ),
    Case(
        "split once at spaces",  # TensorFlow adds an empty piece after a lone word.
        lambda tf, x: tf.strings.split(x, maxsplit=1).values,
        texts("a", " b  c d "),
        expected=texts("a", "b", "c d "),
    ),
    Case("split a matrix", flat(call("strings.split")), WORDS.reshape(2, 4), static=True),
    Case("strip", call("string_strip"), WORDS),
    Case("lower", call("strings.lower"), WORDS),
    Case("upper", call("strings.upper"), WORDS),
    # TensorFlow drops all that follows a zero byte.
    Case(
        "upper in Unicode",
        call("strings.upper", "utf-8"),
        texts("héllo", b"\0a\xff"),
        expected=texts("HÉLLO", b"\0A\xff"),
    ),
    *(Case(f"length in {unit}", call("strings.length", unit=unit), WORDS) for unit in ("BYTE", "UTF8_CHAR")),
    *(
        Case(f"substr {pos} {count} {unit}", call("substr", pos, count, unit=unit), texts("héllo", "wörld!"))
        for unit in ("BYTE", "UTF8_CHAR")
        for pos, count in ((1, 2), (-4, 100), (5, 1))
    ),
    Case(
        "substr broadcast",
        call("substr"),
        texts("abc", "defg"),
        np.int64([[0], [2]]),
        np.int64([[1], [2]]),
        static=True,
    ),
    Case("substr past the end", call("substr", 4, 1), texts("abc"), fails=True),
    Case("regex_replace", call("regex_replace", r"(\w)(l+)", r"\2\1"), WORDS),
    Case("regex_replace once", lambda tf, x, p: tf.regex_replace(x, p, "_", False), texts("a,b a;b"), SCALAR),
    Case("regex_full_match", call("strings.regex_full_match", r"\pL+"), WORDS),
    Case("regex_full_match fed", call("strings.regex_full_match"), texts("a,b", "a,bc"), SCALAR),
    Case("bad regex", call("strings.regex_full_match", "("), WORDS, fails=True),
    *(Case(f"encode_base64 {pad}", call("encode_base64", pad), LENGTHS[:9]) for pad in (False, True)),
    Case("decode_base64", call("decode_base64"), texts("", "YQ", "YQ==", "-_8")),
    Case("bad base64", call("decode_base64"), texts("+/8"), fails=True),
    Case("decode gzip", call("decode_compressed", "GZIP"), texts(gzip.compress(b"ab" * 40000), gzip.compress(b""))),
    Case("decode zlib", call("decode_compressed", "ZLIB"), texts(zlib.compress(b"abc"))),
    Case(
        "decode cut zlib", call("decode_compressed", "ZLIB"), texts(zlib.compress(b"abc")[:-3]), fails="DataLossError"
    ),
]


def crossed(tf, x, y, function):
    sparse = tf.SparseTensor([[0, 0], [0, 3], [2, 1]], y, [3, 4])
    return parts(function([x, sparse, tf.constant([[5], [-6], [7]])]))


HASH_CASES = [
    Case("hash", call("string_to_hash_bucket", 2**63 - 1), LENGTHS),
    Case("hash fast", call("string_to_hash_bucket_fast", 1000003), LENGTHS),
    Case("hash strong", call("string_to_hash_bucket_strong", 2**63 - 1, [-12345, 2**62]), LENGTHS),
    Case("no buckets", call("string_to_hash_bucket_fast", 0), WORDS, fails=True),
    *(Case(f"fingerprint {shape}", call("fingerprint"), strings(*shape)) for shape in ((3,), (3, 1), (2, 2, 2), (0,))),
    Case("fingerprint numbers", call("fingerprint"), integers(3, 5)),
    Case("cross", lambda tf, x, y: crossed(tf, x, y, tf.sparse.cross), strings(3, 2), strings(3)),
    Case("cross_hashed", lambda tf, x, y: crossed(tf, x, y, tf.sparse.cross_hashed), strings(3, 2), integers(3)),
    Case(
        "cross in buckets", lambda tf, *x: parts(tf.sparse.cross_hashed(list(x), 100, 7)), strings(2, 2), strings(2, 3)
    ),
    Case("cross unlike", lambda tf, *x: parts(tf.sparse.cross(list(x))), strings(2, 1), strings(3, 1), fails=True),
]

COLUMNS = [[7], [0.5], ["none"], np.int64([])]

DECODING_CASES = [
    Case("csv", call("decode_csv", COLUMNS), texts("1,2.5,a,4", ',,,"5"', ' 2 ,1e3,"x,""y""\n",-6').reshape(3, 1)),
    Case("csv options", call("decode_csv", [1.0, ""], ";", False, None, "NA", [1, 3]), texts('a;NA;b;"c";d', ";2;;")),
    Case("csv ending in a delimiter", call("decode_csv", [[1], [2]]), np.array(b"5,", object)),
    *(
        Case(f"csv {line!r}", call("decode_csv", COLUMNS), texts(line), fails=True)
        for line in ("", "1,2,a", "1,2,a,4,5", "1,2,a,", "1.5,2,a,4", '1,2,a"b,4', '1,2,"a"b,4', '1,2,"a,4')
    ),
    *(
        Case(f"raw {np.dtype(dtype)} {little}", call("decode_raw", dtype, little), texts(b"abcdefgh", b"01234567"))
        for dtype in (np.uint8, np.int16, np.float32, np.complex64)
        for little in (True, False)
    ),
    Case("raw empty", call("decode_raw", np.int32), texts("", "")),
    Case("raw ragged", call("decode_raw", np.uint8), texts("a", "bc"), fails=True),
    Case("raw partial", call("decode_raw", np.int16), texts("abc"), fails=True),
    Case("serialize_tensor", call("serialize_tensor"), integers(2, 3)),
    Case("parse_tensor", lambda tf, x: tf.parse_tensor(tf.serialize_tensor(x), tf.string), strings(2, 2)),
    Case(
        "parse_tensor as another",
        lambda tf, x: tf.parse_tensor(tf.serialize_tensor(x), tf.int32),
        normal(2),
        fails=True,
    ),
    Case("parse_tensor of junk", call("parse_tensor", np.int32), SCALAR, fails=True),
]

EXAMPLES = texts(
    example(x=[1.0, 2.0], n=[-1], s=[b"a", b""], ids=[3, 2**40, 0, 1], at=[4, 1], unused=[1]),
    example(x=[3.0, 4.0], n=None, ids=[5, 6], at=[0, 2]) + example(x=[5.0, 6.0]),
    example(x=[7.0, 8.0], s=[b"c" * 40], at=[3, 2], empty=[]),
)
# Its numbers are not packed, and an unknown field comes first.
UNPACKED = (
    b"\x18\x01\x0a\x22\x0a\x11\x0a\x01x\x12\x0c\x12\x0a\x0d\0\0\x80\x3f\x0d\0\0\0\x40"
    b"\x0a\x0d\x0a\x03ids\x12\x06\x1a\x04\x08\x05\x08\x06"
)
SEQUENCES = texts(
    sequence({"n": [1], "s": [b"a"]}, x=[[1.0, 2.0], [3.0, 4.0]], ids=[[1], None, [2, 3]], words=[[b"w"]]),
    sequence({}, x=[[5.0, 6.0]]),
)


def example_specs(tf):
    return {
        "x": tf.FixedLenFeature([2, 1], tf.float32),
        "n": tf.FixedLenFeature([], tf.int64, 9),
        "absent": tf.FixedLenFeature([2], tf.string, ["p", "q"]),
        "s": tf.VarLenFeature(tf.string),
        "empty": tf.VarLenFeature(tf.float32),
        "ids": tf.FixedLenSequenceFeature([2], tf.int64, True, -1),
    }


def sequence_specs(tf):
    context = {"n": tf.FixedLenFeature([], tf.int64, 9), "s": tf.VarLenFeature(tf.string)}
    lists = {
        "x": tf.FixedLenSequenceFeature([2], tf.float32),
        "ids": tf.VarLenFeature(tf.int64),
        "words": tf.FixedLenSequenceFeature([], tf.string, allow_missing=True),
    }
    return context, lists


def parsing(**specs):
    """Each specification is the name of its class, and its arguments."""
    return flat(lambda tf, x: tf.parse_example(x, {key: getattr(tf, s[0])(*s[1:]) for key, s in specs.items()}))


parse_batch = flat(lambda tf, x: tf.parse_example(x, example_specs(tf)))
parse_one = flat(lambda tf, x: tf.parse_single_example(x, example_specs(tf)))
parse_sequences = flat(lambda tf, x: tf.io.parse_sequence_example(x, *sequence_specs(tf)))
parse_sequence = flat(lambda tf, x: tf.parse_single_sequence_example(x, *sequence_specs(tf)))

EXAMPLE_CASES = [
    Case("examples", parse_batch, EXAMPLES),
    Case(
        "integers of every length",
        parsing(n=("VarLenFeature", np.int64)),
        texts(example(n=[n for bits in range(63) for n in (2**bits - 1, -bits, 2**bits, 3)])),
    ),
    Case("no examples", parse_batch, EXAMPLES[:0]),
    Case("unpacked example", parse_batch, texts(UNPACKED)),
    *(Case(f"example {i}", parse_one, np.array(EXAMPLES[i], object)) for i in (0, 2)),
    Case(
        "sparse feature",
        flat(lambda tf, x: tf.parse_example(x, {"p": tf.SparseFeature("at", "x", tf.float32, 5)})),
        EXAMPLES,
    ),
    Case("required feature", parsing(n=("FixedLenFeature", [], np.int64)), EXAMPLES, fails=True),
    Case("feature of another size", parsing(x=("FixedLenFeature", [3], np.float32)), EXAMPLES, fails=True),
    Case("empty feature", parsing(empty=("FixedLenFeature", [], np.float32, 1)), EXAMPLES, fails=True),
    Case("feature of another dtype", parsing(x=("VarLenFeature", np.int64)), EXAMPLES, fails=True),
    Case("partial block", parsing(ids=("FixedLenSequenceFeature", [4], np.int64, True)), EXAMPLES, fails=True),
    Case("cut example", parse_batch, texts(EXAMPLES[0][:-2]), fails="InvalidArgumentError"),
    Case("sequences", parse_sequences, SEQUENCES),
    *(Case(f"sequence {i}", parse_sequence, np.array(SEQUENCES[i], object)) for i in (0, 1)),
    Case("required list", parse_sequence, np.array(sequence({}), object), fails=True),
    Case("step of another size", parse_sequences, texts(sequence({}, x=[[1.0, 2.0], [1.0]])), fails=True),
]

CASES = STRING_CASES + HASH_CASES + DECODING_CASES + EXAMPLE_CASES
