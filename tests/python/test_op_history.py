"""Graphs from older and newer TensorFlows, whose ops have other names and attributes."""

import numpy as np

import tensormill as tf


def imported(tensorflow, build, rename=str):
    """Our counterparts of the tensors and ops that `build` gives, and the types of all the stored ops."""
    with tensorflow.Graph().as_default() as graph:
        names = [element.name for element in build(tensorflow)]
    stored = tf.GraphDef.FromString(graph.as_graph_def().SerializeToString())
    for node in stored.node:
        node.op = rename(node.op)
    return tf.import_graph_def(stored, return_elements=names), {node.op for node in stored.node}


def test_queues_readers_and_tables_with_string_handles(tensorflow, session, tmp_path):
    (tmp_path / "words").write_text("b\nz\na\n")

    def build(tf):
        ops = tf.raw_ops
        queue = ops.FIFOQueueV2(component_types=[tf.string])
        table = ops.HashTableV2(key_dtype=tf.string, value_dtype=tf.float32)
        _, lines = ops.ReaderReadUpToV2(reader_handle=ops.TextLineReaderV2(), queue_handle=queue, num_records=3)
        return (
            ops.QueueEnqueueV2(handle=queue, components=[str(tmp_path / "words")]),
            ops.InitializeTableV2(table_handle=table, keys=["a", "b"], values=[2.0, 4.0]),
            ops.Inv(x=ops.LookupTableFindV2(table_handle=table, keys=lines, default_value=-1.0)),
        )

    # TensorFlow will no longer make the first versions, whose nodes differ only in name.
    (*preparations, result), types = imported(tensorflow, build, lambda op: op.removesuffix("V2"))
    assert {"FIFOQueue", "HashTable", "Inv"} <= types
    session.run(preparations)
    assert session.run(result).tolist() == [0.25, -1, 0.5]


def test_a_stored_pipeline_with_its_tuning(tensorflow, session):
    def build(tf):
        numbers = tf.data.Dataset.range(5).map(lambda x: x * x, num_parallel_calls=2).prefetch(1)
        first = {"output_types": [tf.int64], "output_shapes": [[None]]}
        second = {"output_types": [tf.int64], "output_shapes": [[None, 2]]}
        pairs = tf.raw_ops.BatchDataset(input_dataset=tf.data.experimental.to_variant(numbers), batch_size=2, **first)
        dataset = tf.raw_ops.PaddedBatchDataset(
            input_dataset=pairs,
            batch_size=4,
            padded_shapes=[[2]],
            padding_values=[np.int64(7)],
            output_shapes=[[None, 2]],
        )
        dataset = tf.raw_ops.OptionsDataset(input_dataset=dataset, serialized_options="", **second)
        dataset = tf.raw_ops.OptimizeDataset(input_dataset=dataset, optimizations=["map_fusion"], **second)
        dataset = tf.raw_ops.ModelDataset(input_dataset=dataset, **second)
        iterator = tf.raw_ops.Iterator(shared_name="", container="", **second)
        start = tf.raw_ops.MakeIterator(dataset=dataset, iterator=iterator)
        return start, *tf.raw_ops.IteratorGetNextSync(iterator=iterator, **second)

    (start, batch), types = imported(tensorflow, build)
    assert "ParallelMapDatasetV2" in types
    session.run(start)
    assert session.run(batch).tolist() == [[0, 1], [4, 9], [16, 7]]


def test_a_later_attribute_is_written_only_where_it_matters():
    x = tf.placeholder(tf.float32, [9])
    tf.raw_ops.TopKV2(input=x, k=2, name="narrow")
    tf.raw_ops.TopKV2(input=x, k=2, index_type=tf.int64, name="wide")
    attrs = {node.name: set(node.attr) for node in tf.get_default_graph().as_graph_def().node}
    assert (attrs["narrow"], attrs["wide"]) == ({"T", "sorted"}, {"T", "sorted", "index_type"})
