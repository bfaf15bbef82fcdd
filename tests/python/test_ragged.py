import numpy as np
import pytest

import tensormill as tf

ROWS = [[3, 1, 4, 1], [], [5, 9, 2], [6], []]
DEEP = [[[1, 2], [3]], [], [[4], [], [5, 6, 7]]]
WORDS = "aé", ["aé", "", "b€"], [["aé", "c"], ["", "d"]]


def plain(value):
    if isinstance(value, (list, tuple)):
        return [plain(each) for each in value]
    if hasattr(value, "to_list"):
        return value.to_list(), value.dtype, value.ragged_rank, value.shape
    return np.asarray(value).tolist(), np.asarray(value).dtype


def made(tf):
    make, values = tf.RaggedTensor, [3, 1, 4, 1, 5]
    dense = [[1, 0, 2, 0], [0, 0, 0, 0], [3, 4, 5, 6]]
    return [
        make.from_row_splits(values, [0, 2, 2, 5]),
        make.from_row_lengths(np.ones((3, 2)), [2, 0, 1]),
        make.from_row_starts(values, [0, 4, 4]),
        make.from_row_limits(values, [4, 4, 5]),
        make.from_value_rowids(values, [0, 0, 2, 2, 3]),
        make.from_value_rowids(values, [0, 0, 2, 2, 3], nrows=6),
        make.from_nested_row_splits(values, ([0, 1, 3], [0, 2, 2, 5])),
        make.from_nested_row_lengths(values, ([1, 2], [2, 0, 3])),
        *(make.from_tensor(dense, **options) for options in ({}, {"lengths": [9, -1, 2]}, {"padding": 0})),
        make.from_sparse(tf.ragged.constant(ROWS).to_sparse()),
        tf.ragged.constant([[[1.0, 2.0]], []], ragged_rank=1),
        tf.ragged.constant([["a"], []]),
        tf.ragged.range([2, 0, 3]),
        tf.ragged.range([2, 5], [8.0, 6.0], 2),
        tf.ragged.row_splits_to_segment_ids([0, 2, 2, 3]),
    ]


def described(tf):
    results = []
    for rt in tf.ragged.constant(ROWS), tf.ragged.constant(DEEP):
        results += [rt.nrows(), rt.row_starts(), rt.row_limits(), rt.row_lengths(rt.ragged_rank), rt.value_rowids()]
        results += [rt.bounding_shape(), rt.bounding_shape(1), rt.to_tensor(), rt.to_tensor(-1), rt.to_sparse()]
        results += [rt.nested_row_lengths(), tf.constant(str(rt.shape.as_list()))]
        results += [rt[0], rt[-1], rt[2, 0], rt[1:3], rt[::-2], rt[:, 1:], rt[1:, -2:5], rt[:, :-1]]
        results += [rt * rt - 1, 2**rt, -rt // 2, (rt > 2) & (rt < 6), tf.ragged.map_flat_values(tf.add, rt, y=rt)]
    x = tf.constant([1.0, 2.0, 3.0])
    return [*results, tf.gradients(tf.RaggedTensor.from_row_lengths(x * x, [1, 2]).to_tensor(), x)]


def characters(tf):
    strings, results = tf.strings, []
    for text in *WORDS, tf.ragged.constant([["aé"], [], ["b", ""]]):
        points = strings.unicode_decode(text, "UTF-8")
        results += [points, strings.unicode_encode(points, "UTF-16-BE"), strings.unicode_script(points)]
        results += [strings.unicode_decode_with_offsets(text, "UTF-8"), strings.unicode_split(text, "UTF-8")]
        results += [strings.unicode_split_with_offsets(text, "UTF-8"), strings.bytes_split(text)]
        results += [strings.unicode_transcode(text, "UTF-8", "UTF-32-BE")]
    return [
        *results,
        strings.unicode_encode([[[97, 233]], [[98, 99]]], "UTF-8"),
        strings.unicode_decode(b"a\xff", "UTF-8", replacement_char=63),
        *(strings.split(text, result_type="RaggedTensor") for text in (["a b", "", "c"], "a b")),
        tf.string_split(["a,b", ""], ",", result_type="RaggedTensor"),
    ]


@pytest.mark.parametrize("build", [made, described, characters])
def test_as_in_tensorflow(on_both, build):
    ours, theirs = on_both(lambda tf: plain(tf.Session().run(build(tf))))
    assert ours == theirs


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: tf.RaggedTensor.from_row_splits([1, 2], [0, 3]), "must rise from 0"),
        (lambda: tf.RaggedTensor.from_row_lengths([1, 2], [3, -1]), "must rise from 0"),
        (lambda: tf.RaggedTensor.from_value_rowids([1, 2], [1, 0]), "must be in order"),
        (lambda: tf.RaggedTensor.from_sparse(tf.SparseTensor([[0, 1]], [5], [1, 2])), "have gaps"),
        (lambda: tf.ragged.constant([[1], [2, 3]]) + tf.ragged.constant([[1, 2], [3]]), "the same rows"),
    ],
)
def test_rows_that_do_not_fit(session, build, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        session.run(build())


def test_what_has_no_meaning_is_refused():
    rt = tf.ragged.constant([[1], [2]])
    for build in lambda: rt * [1, 2], lambda: rt[:, 0], lambda: tf.ragged.constant([1, [2]]):
        with pytest.raises(ValueError):
            build()
    with pytest.raises(TypeError):
        tf.reduce_sum(rt)
