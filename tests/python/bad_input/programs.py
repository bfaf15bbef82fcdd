"""Uses of the ops that the op table lacks. Each function builds a graph, and gives the fetches of its steps.

Paths are relative, and the steps run in a temporary folder.
"""

import io
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import tensormill as tf
from op_table.case import integers, normal
from tensormill import raw_ops as raw

PROGRAMS = []
Dataset = tf.data.Dataset


def program(function):
    PROGRAMS.append(function)
    return function


@program
def checkpoints():
    names, values, slices = ["a", "b"], [normal(2, 3), integers(4)], ["4 3 0,2:-", ""]
    return [
        raw.SaveV2("part", names, slices, values),
        raw.MergeV2Checkpoints(["part"], "whole"),
        raw.RestoreV2("whole", names, slices, [tf.float32, tf.int32]),
        raw.Save("old", names, values),
        raw.Restore("old", "a", tf.float32),
        [raw.ShardedFilename("old", 0, 1), raw.ShardedFilespec("old", 1)],
        raw.SaveSlices("sliced", names, slices, values),
        raw.RestoreSlice("sliced", "a", slices[0], tf.float32),
        raw.MatchingFiles("*"),
        raw.ReadFile("whole.index"),
    ]


def _encoded(pixels, kind):
    Image.fromarray(pixels).save(file := io.BytesIO(), kind)
    return file.getvalue()


@program
def media():
    pixels, sound = integers(6, 5, 3, low=0, high=255, dtype=np.uint8), normal(8, 2) / 4
    jpeg, png = raw.EncodeJpeg(pixels), raw.EncodePng(pixels)
    return [
        raw.DecodeJpeg(jpeg),
        raw.DecodeAndCropJpeg(jpeg, [1, 1, 3, 2]),
        raw.ExtractJpegShape(raw.EncodeJpegVariableQuality(pixels, 50)),
        raw.DecodePng(png),
        raw.DecodeImage(png),
        raw.DecodeBmp(_encoded(pixels, "BMP")),
        raw.DecodeGif(_encoded(pixels, "GIF")),
        raw.DecodeWav(raw.EncodeWav(sound, 8000)),
        raw.SampleDistortedBoundingBoxV2([6, 5, 3], [[[0.1, 0.2, 0.7, 0.9]]], 0.1),
    ]


@program
def summaries():
    scalar = raw.ScalarSummary(["a", "b"], normal(2))
    return [
        raw.MergeSummary([scalar, raw.HistogramSummary("c", normal(9))]),
        raw.ImageSummary("d", normal(2, 4, 5, 3)),
        raw.AudioSummaryV2("e", normal(2, 8, 1), 8000.0),
        raw.TensorSummaryV2("f", normal(3), ""),
    ]


@program
def samplers():
    classes = np.array([[0, 2], [3, 1]])
    return [
        raw.FixedUnigramCandidateSampler(classes, 2, 3, True, 4, unigrams=[1, 2, 3, 4]),
        raw.LearnedUnigramCandidateSampler(classes, 2, 3, True, 4),
        raw.RandomGammaGrad([1.5, 0.5], raw.RandomGamma([3], [1.5, 0.5])),
        raw.RandomPoissonV2([3], [1.5, 40]),
    ]


@program
def effects():
    x = tf.constant(normal(3))
    return [
        raw.Assert(False, [x]),
        raw.Print(x, [x, "a"]),
        raw.PrintV2("a"),
        [raw.Timestamp(), raw.ControlTrigger(), raw.BytesInUse(), raw.BytesLimit(), raw.MaxBytesInUse()],
        [tf.py_func(np.negative, [x], tf.float32, stateful) for stateful in (False, True)],
    ]


@program
def variables():
    reference, handle = raw.Variable([3, 2], tf.float32), raw.VarHandleOp(dtype=tf.float32, shape=[3, 2])
    return [
        [raw.Assign(reference, normal(3, 2)), raw.AssignVariableOp(handle, normal(3, 2))],
        raw.StridedSliceAssign(reference, [0], [3], [2], normal(2, 2)),
        raw.ResourceStridedSliceAssign(handle, [0], [3], [2], normal(2, 2)),
        raw.RefSwitch(reference, True)[1],
        [raw.DisableCopyOnRead(handle), raw.VariableShape(handle)],
        raw.DestroyResourceOp(handle),
    ]


@program
def control_flow():
    x = tf.constant(normal(3, 2))
    sums = tf.scan(lambda total, row: tf.tanh(total * row), x)
    return [tf.cond(x[0, 0] > 0, lambda: x + 1, lambda: x * 2), sums, tf.gradients(sums, x)]


@program
def lists():
    x, shape, dtype = tf.constant(normal(3, 2)), [2], tf.float32
    rows = raw.TensorListSetItem(raw.TensorListFromTensor(x, shape), 1, normal(2))
    spread = raw.TensorListScatterIntoExistingList(raw.TensorListReserve(shape, 4, dtype), x, [3, 0, 1])
    zeros = raw._TensorListZerosLike(rows, name="zeros")
    pushed = raw.TensorListPushBack(raw.EmptyTensorList(shape, 5, dtype), x[0])
    return [
        raw.TensorListGetItem(rows, 1, shape, dtype),
        raw.TensorListGather(spread, [3, 2], shape, dtype),
        raw.TensorListLength(raw.TensorListResize(rows, 5)),
        raw.TensorListPopBack(pushed, shape, dtype)[1],
        raw.TensorListConcatV2(raw.TensorListSplit(x, [-1, 2], [1, 2]), [-1, 2], [1, 2], dtype),
        raw.TensorListStack(raw._TensorListAddN([rows, zeros], name="sum"), shape, dtype),
    ]


def _table_steps(table, *value_shape):
    keys, values = np.array([4, 7, 9]), normal(3, *value_shape)
    return [
        raw.LookupTableInsertV2(table, keys + 2, values),
        raw.LookupTableRemoveV2(table, keys[:1]),
        raw.LookupTableFindV2(table, keys, values[0]),
        raw.LookupTableImportV2(table, *raw.LookupTableExportV2(table, tf.int64, tf.float32)),
        raw.LookupTableSizeV2(table),
    ]


@program
def tables():
    types, reserved = (tf.int64, tf.float32), (np.int64(-1), np.int64(-2), tf.float32)
    words, numbers = raw.HashTableV2(tf.string, tf.int64), raw.AnonymousHashTable(*types)
    return [
        raw.WriteFile("words", "a\t1\nb\t2\n"),
        raw.InitializeTableFromTextFileV2(words, "words", 0, 1),
        raw.LookupTableFindV2(words, ["b", "c"], np.int64(-1)),
        raw.InitializeTableV2(numbers, np.array([1, 2]), normal(2)),
        *_table_steps(raw.MutableHashTableV2(*types)),
        *_table_steps(raw.AnonymousMutableHashTable(*types)),
        *_table_steps(raw.MutableHashTableOfTensorsV2(*types, value_shape=[2]), 2),
        *_table_steps(raw.AnonymousMutableHashTableOfTensors(*types, value_shape=[2]), 2),
        *_table_steps(raw.MutableDenseHashTableV2(*reserved)),
        *_table_steps(raw.AnonymousMutableDenseHashTable(*reserved)),
    ]


def _queue_steps(queue):
    types = [tf.int64, tf.float32]
    return [
        raw.QueueEnqueueV2(queue, [np.int64(1), normal(2)]),
        raw.QueueEnqueueManyV2(queue, [np.arange(4), normal(4, 2)]),
        raw.QueueDequeueV2(queue, types),
        raw.QueueDequeueManyV2(queue, 2, types),
        raw.QueueCloseV2(queue),
        raw.QueueDequeueUpToV2(queue, 3, types),
        [raw.QueueSizeV2(queue), raw.QueueIsClosedV2(queue)],
    ]


@program
def queues():
    types = [tf.int64, tf.float32]
    return [
        *_queue_steps(raw.FIFOQueueV2(types, [[], [2]])),
        *_queue_steps(raw.PaddingFIFOQueueV2(types, [[], [None]])),
        *_queue_steps(raw.RandomShuffleQueueV2(types, [[], [2]])),
        *_queue_steps(raw.PriorityQueueV2([[2]], types[1:])),
    ]


@program
def meeting_points():
    dense, sparse = (
        raw.ResourceConditionalAccumulator(tf.float32, [2]),
        raw.SparseConditionalAccumulator(tf.float32, None),
    )
    types, area = [tf.float32], {"shared_name": "area"}
    return [
        raw.ConsumeMutexLock(raw.MutexLock(raw.MutexV2())),
        raw.ResourceAccumulatorSetGlobalStep(dense, 0),
        [raw.ResourceAccumulatorApplyGradient(dense, 0, normal(2, seed=seed)) for seed in range(2)],
        raw.ResourceAccumulatorNumAccumulated(dense),
        raw.ResourceAccumulatorTakeGradient(dense, 1, tf.float32),
        [raw.SparseAccumulatorApplyGradient(sparse, 0, [row, 2], normal(2, 3), [4, 3], True) for row in range(2)],
        raw.SparseAccumulatorTakeGradient(sparse, 1, tf.float32),
        raw.Stage([normal(2)], **area),
        [raw.StagePeek(0, types, **area), raw.StageSize(types, **area)],
        raw.Unstage(types, **area),
        raw.StageClear(types, **area),
    ]


def _write_files():
    with tempfile.TemporaryDirectory() as folder:
        with tf.io.TFRecordWriter(f"{folder}/records") as writer:
            for record in b"one", b"two", b"three":
                writer.write(record)
        return [raw.WriteFile("records", Path(folder, "records").read_bytes()), raw.WriteFile("lines", "a\nb\nc\n")]


@program
def readers():
    steps = [_write_files()]
    kinds = raw.IdentityReaderV2, raw.TFRecordReaderV2, raw.TextLineReaderV2, raw.WholeFileReaderV2
    for reader in raw.FixedLengthRecordReaderV2(4), *(kind() for kind in kinds):
        names = raw.FIFOQueueV2([tf.string], [[]])
        steps += [
            raw.QueueEnqueueManyV2(names, [["lines" if reader.op.type == "TextLineReaderV2" else "records"] * 3]),
            raw.QueueCloseV2(names),
        ]
        steps += [raw.ReaderReadV2(reader, names), raw.ReaderReadUpToV2(reader, names, 2)]
        steps += [[raw.ReaderNumRecordsProducedV2(reader), raw.ReaderNumWorkUnitsCompletedV2(reader)]]
        steps += [raw.ReaderResetV2(reader)]
    return steps


def _read(*datasets):
    steps = []
    for dataset in datasets:
        iterator = tf.data.make_initializable_iterator(dataset)
        steps += [iterator.initializer, *[iterator.get_next()] * 3]
    return steps


def _numbers():
    return Dataset.range(6)


@program
def dataset_sources():
    iterator = tf.data.make_one_shot_iterator(_numbers())
    again = tf.data.Iterator.from_string_handle(iterator.string_handle(), tf.int64, [])
    files = tf.data.TFRecordDataset("records"), tf.data.TextLineDataset("lines")
    return [
        _write_files(),
        *_read(*files, tf.data.FixedLengthRecordDataset("records", 4)),
        *_read(tf.data.experimental.CsvDataset("lines", [""], select_cols=[0])),
        *_read(Dataset.from_generator(lambda: [1, 2], tf.int64)),
        [iterator.get_next(), again.get_next()],
        tf.data.experimental.get_single_element(Dataset.from_tensors(normal(2))),
        _numbers().reduce(np.int64(0), tf.add),
    ]


@program
def dataset_sequences():
    rows = Dataset.from_tensor_slices((normal(5, 2), integers(5)))
    return _read(
        rows.shuffle(3).repeat(2).skip(1).take(7).shard(2, 1).batch(2).unbatch().prefetch(2),
        Dataset.zip((rows.concatenate(rows), _numbers().cache("cache"))),
        rows.padded_batch(2, ([3], [])).apply(tf.data.experimental.ignore_errors()),
        tf.data.experimental.choose_from_datasets([rows, rows], Dataset.range(2)),
    )


@program
def dataset_functions():
    experimental, one = tf.data.experimental, tf.constant(1, tf.int64)
    return _read(
        _numbers().map(lambda x: x + one).filter(lambda x: x > one).map(tf.negative, 2),
        _numbers().interleave(Dataset.range, 2).interleave(Dataset.range, 2, num_parallel_calls=2),
        _numbers().window(2).flat_map(lambda window: window.batch(2)),
        _numbers()
        .apply(experimental.scan(one, lambda a, b: (a + b, a)))
        .apply(experimental.take_while(lambda x: x < 9)),
        _numbers().apply(experimental.group_by_window(lambda x: x % 2, lambda _, window: window.batch(2), 2)),
    )


@program
def stored_dataset_ops():
    types = {"output_types": [tf.int64], "output_shapes": [None]}
    dataset = raw.BatchDataset(raw.RangeDataset(0, 20, 1, **types), 2, **types)
    dataset = raw.PaddedBatchDataset(dataset, 2, [np.array([3])], [np.int64(0)], [None])
    dataset = raw.OptimizeDataset(raw.ModelDataset(dataset, **types), ["noop_elimination"], **types)
    dataset = raw.OptionsDataset(dataset, serialized_options="", **types)
    iterator = raw.IteratorV2("", "", **types)
    return [raw.MakeIterator(dataset, iterator), raw.IteratorGetNext(iterator, **types)]
