"""The table ops that TensorFlow 2 adds to those behind tf.lookup."""

import numpy as np
import pytest

import tensormill


def find(tf, table, keys, default):
    return tf.raw_ops.LookupTableFindV2(table_handle=table, keys=keys, default_value=default)


def dense(tf, marks, op="MutableDenseHashTableV2", **attrs):
    attrs = {"value_dtype": tf.float32, "value_shape": [2], "initial_num_buckets": 4} | attrs
    return getattr(tf.raw_ops, op)(empty_key=marks[0], deleted_key=marks[1], **attrs)


@pytest.mark.parametrize(
    "keys",
    [np.int64([-1, -2, *range(-40, 200, 16)]), np.int32([0, 1, *range(-40, 200, 16)]), list("abcdefghijklmnopq")],
)
def test_a_dense_table_moves_between_engines(tensorflow, keys):
    marks, keys = keys[:2], keys[2:]
    values = np.arange(2 * len(keys), dtype=np.float32).reshape(-1, 2)
    for writer, reader in (tensormill, tensorflow), (tensorflow, tensormill):
        with writer.Graph().as_default(), writer.Session() as session:
            table = dense(writer, marks)
            session.run(writer.raw_ops.LookupTableInsertV2(table_handle=table, keys=keys, values=values))
            session.run(writer.raw_ops.LookupTableRemoveV2(table_handle=table, keys=keys[:1]))
            types = {"Tkeys": writer.constant(keys).dtype, "Tvalues": writer.float32}
            saved = session.run(writer.raw_ops.LookupTableExportV2(table_handle=table, **types))
        with reader.Graph().as_default(), reader.Session() as session:
            table = dense(reader, marks)
            buckets = reader.placeholder_with_default(saved[0], None)  # As from a checkpoint: no static shape.
            session.run(reader.raw_ops.LookupTableImportV2(table_handle=table, keys=buckets, values=saved[1]))
            found = session.run(find(reader, table, keys, [-1.0, -1.0]))
            assert session.run(reader.raw_ops.LookupTableSizeV2(table_handle=table)) == len(keys) - 1
        np.testing.assert_array_equal(found, [[-1, -1], *values[1:]])


@pytest.mark.parametrize(
    ("marks", "attrs", "cause"),
    [
        ("ab", {}, "cannot be keys"),
        ("bb", {}, "cannot be equal"),
        ("bc", {"initial_num_buckets": 6}, "power of 2"),
        ("bc", {"max_load_factor": 1.0}, "between 0 and 1"),
    ],
)
def test_a_dense_table_refuses(session, marks, attrs, cause):
    with pytest.raises(tensormill.errors.InvalidArgumentError, match=cause):
        session.run(find(tensormill, dense(tensormill, marks, **attrs), ["a"], [0.0, 0.0]))


def test_a_saver_keeps_a_dense_table(tensorflow, tmp_path):
    def table_in(tf):
        return tf.lookup.experimental.DenseHashTable(tf.int64, tf.float32, -1.0, 0, 1, 8)

    with tensormill.Session() as session:
        table = table_in(tensormill)
        session.run(table.insert_or_assign([2, 10, 18], [1.0, 2.0, 3.0]))
        session.run(table.erase([10]))
        path = tensormill.train.Saver().save(session, str(tmp_path / "table"))
    for tf in tensormill, tensorflow:
        with tf.Graph().as_default(), tf.Session() as session:
            table = table_in(tf)
            tf.train.Saver().restore(session, path)
            assert session.run(table.lookup(tf.constant([2, 10, 18], tf.int64))).tolist() == [1, -1, 3]


def test_a_table_in_a_function_is_shared_by_its_calls(tensorflow, session):
    @tensorflow.function
    def sizes(key):
        table = tensorflow.raw_ops.MutableHashTableV2(
            key_dtype="string", value_dtype="int32", use_node_name_sharing=True
        )
        tensorflow.raw_ops.LookupTableInsertV2(table_handle=table, keys=key, values=1)
        return tensorflow.raw_ops.LookupTableSizeV2(table_handle=table)

    with tensorflow.Graph().as_default() as graph:
        names = [sizes(tensorflow.constant(key)).name for key in "ab"]
    stored = tensormill.GraphDef.FromString(graph.as_graph_def().SerializeToString())
    assert [session.run(size) for size in tensormill.import_graph_def(stored, return_elements=names)] == [1, 2]


def test_an_anonymous_table_is_new_in_each_step(on_both):
    def program(tf):
        keys, types = tf.placeholder(tf.string, [1]), {"key_dtype": tf.string, "value_dtype": tf.float32}
        tables = [
            (tf.raw_ops.AnonymousHashTable(**types), "Import", 1.0),
            (tf.raw_ops.AnonymousMutableHashTable(**types), "Insert", 2.0),
            (tf.raw_ops.AnonymousMutableHashTableOfTensors(**types, value_shape=[2]), "Insert", [3.0, 4.0]),
            (dense(tf, "yz", "AnonymousMutableDenseHashTable"), "Insert", [5.0, 6.0]),
        ]
        found = []
        for table, verb, value in tables:
            write = getattr(tf.raw_ops, f"LookupTable{verb}V2")(table_handle=table, keys=keys, values=[value])
            with tf.control_dependencies([write]):
                found.append(find(tf, table, ["a", "b"], tf.zeros_like(value)))
        with tf.Session() as session:
            return [session.run(found, {keys: [key]}) for key in "ab"]

    np.testing.assert_equal(*on_both(program))


def test_offsets_defaults_and_node_name_sharing(on_both, tmp_path):
    (tmp_path / "words").write_text("a\nb\n")

    def program(tf):
        types = {"key_dtype": tf.string, "value_dtype": tf.int64}
        words = tf.raw_ops.HashTableV2(**types, use_node_name_sharing=True, name="words")
        layout = {"key_index": -2, "value_index": -1, "offset": 5}
        fill = tf.raw_ops.InitializeTableFromTextFileV2(table_handle=words, filename=str(tmp_path / "words"), **layout)
        with tf.Session() as session:
            session.run(fill)
            shared = find(tf, tf.raw_ops.HashTableV2(**types, shared_name="words"), ["b", "c"], np.int64(0))
            return session.run([shared, find(tf, tf.raw_ops.MutableHashTableV2(**types), ["a", "b"], np.int64([1, 2]))])

    np.testing.assert_equal(*on_both(program))
