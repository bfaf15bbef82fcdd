"""Embeddings, candidate sampling, CTC, fractional pooling and fake quantisation."""

import numpy as np

from op_table.case import Case, call, normal, raw, uniform

INVALID = "InvalidArgumentError"
TABLE = normal(11, 3)
IDS = np.int64([[0, 10, 3], [7, 3, 8]])
BAGS = np.int64([[0, 0], [0, 2], [2, 1], [2, 2], [3, 0]])


def partitioned(strategy, **options):
    return lambda tf, ids, *parts: tf.nn.embedding_lookup(list(parts), ids, strategy, **options)


def bags(combiner):
    def function(tf, table, weights):
        ids, weights = (tf.SparseTensor(BAGS, x, [5, 3]) for x in (np.int64([1, 4, 4, 0, 9]), weights))
        return tf.nn.embedding_lookup_sparse(table, ids, weights, combiner=combiner) + 0

    return function


def safe_bags(**options):
    def function(tf, table):
        indices = np.c_[BAGS[:, :1] // 2, BAGS[:, :1] % 2, BAGS[:, 1:]]
        ids = tf.SparseTensor(indices, np.int64([1, -1, 4, 0, 9]), [3, 2, 3])
        weights = tf.SparseTensor(indices, np.float32([2, 1, 3, 0.5, -1]), [3, 2, 3])
        return tf.nn.safe_embedding_lookup_sparse(table, ids, weights, **options)

    return function


def sampled_loss(name, **options):
    def function(tf, weights, biases, inputs):
        sampled = np.int64([3, 5, 1, 9]), uniform(2, 3), uniform(4)
        return getattr(tf.nn, name)(weights, biases, tf.constant(IDS), inputs, 4, 11, 3, sampled, **options)

    return function


def labels(tf, rows, dtype=np.int32):
    indices = np.int64([[i, j] for i, row in enumerate(rows) for j in range(len(row))]).reshape(-1, 2)
    return tf.SparseTensor(indices, np.array([x for row in rows for x in row], dtype), [len(rows), max(map(len, rows))])


def ctc(rows, lengths, **options):
    return lambda tf, logits: tf.nn.ctc_loss(labels(tf, rows), logits, lengths, **options)


def decoder(name, **options):
    def function(tf, logits):
        paths, scores = getattr(tf.nn, name)(logits, [7, 4, 6], **options)
        return [scores, *(part for path in paths for part in (path.indices, path.values, path.dense_shape))]

    return function


def distances(hypothesis, truth, dtype, normalize):
    return lambda tf: tf.edit_distance(labels(tf, hypothesis, dtype), labels(tf, truth, dtype), normalize)


def fractional(kind, overlapping):
    """A whole ratio leaves nothing to chance. TensorFlow's static shapes for the boundaries are one too short."""
    return lambda tf, x: getattr(tf.nn, f"fractional_{kind}_pool")(x, [1, 2, 3, 1], overlapping=overlapping)[0]


PARTS = TABLE[:4], TABLE[4:8], TABLE[8:]
LOGITS = normal(7, 3, 4) * 2
ROWS = [[0, 0, 2], [1], [2, 1, 1, 0]]
REPEATS = np.int32([[1, 1, 2, 1, 3], [4, 4, 4, 2, 2]])
UNPOOL = raw("FractionalAvgPoolGrad", "orig_input_tensor_shape", "out_backprop", "row_pooling_sequence",
             "col_pooling_sequence")  # fmt: skip
WIDE = normal(4, 5, 3) * 2

CASES = [
    Case("lookup mod", partitioned("mod"), IDS, *PARTS, order=1),
    Case("lookup div", partitioned("div", max_norm=1.5), IDS, *PARTS, order=1, static=True),
    Case("lookup past the last part", partitioned("div"), np.int32([15]), *PARTS, fails=INVALID),
    Case("lookup before the first part", partitioned("div"), np.int32([-1]), *PARTS, fails=INVALID),
    *(Case(f"bags {name}", bags(name), TABLE, uniform(5), order=1, static=True) for name in ("sum", "mean", "sqrtn")),
    Case("safe bags", safe_bags(), TABLE, order=0),
    Case("safe bags with a default", safe_bags(combiner="sum", default_id=2), TABLE, order=0, static=True),
    Case("nce", sampled_loss("nce_loss"), TABLE, normal(11), normal(2, 3), order=1, static=True),
    Case("sampled softmax", sampled_loss("sampled_softmax_loss"), TABLE, normal(11), normal(2, 3), order=1,
         static=True),
    Case("all candidates", call("nn.all_candidate_sampler", 3, 11, True), IDS),
    Case("uniform candidates", call("nn.uniform_candidate_sampler", 3, 8, True, 11, seed=5), IDS),
    Case("log-uniform candidates", call("nn.log_uniform_candidate_sampler", 3, 20, False, 1000, seed=5), IDS),
    Case("unique log-uniform candidates", call("random.log_uniform_candidate_sampler", 3, 9, True, 12, seed=5), IDS),
    Case("too many candidates", call("nn.uniform_candidate_sampler", 3, 12, True, 11), IDS, fails=INVALID),
    Case("true class out of range", call("nn.learned_unigram_candidate_sampler", 3, 2, True, 9), IDS, fails=INVALID),
    Case("too few unigrams", call("nn.fixed_unigram_candidate_sampler", 3, 2, True, 11, unigrams=[1]), IDS,
         fails=INVALID),
    Case("accidental hits", call("nn.compute_accidental_hits", 3), IDS, np.int64([3, 5, 8])),
    Case("ctc", ctc(ROWS, [7, 4, 6]), LOGITS, order=1),
    Case("ctc unmerged", ctc(ROWS, [7, 4, 6], ctc_merge_repeated=False), LOGITS, order=1, static=True),
    Case("ctc collapsed", ctc(ROWS, [7, 4, 6], preprocess_collapse_repeated=True), LOGITS, order=0, static=True),
    Case("ctc skipping", ctc(ROWS, [3, 0, 2], ignore_longer_outputs_than_inputs=True), LOGITS, order=1, static=True),
    Case("ctc too short", ctc(ROWS, [7, 4, 2]), LOGITS, fails=INVALID, static=True),
    Case("ctc too long", ctc(ROWS, [8, 4, 6]), LOGITS, fails=INVALID, static=True),
    Case("ctc negative label", ctc([[0], [-1], [1]], [7, 4, 6]), LOGITS, fails=INVALID, static=True),
    Case("ctc dense", lambda tf, x: tf.nn.ctc_loss_v2(tf.constant([[1, 1], [3, 0], [2, 3]]), x, [2, 1, 2], [7, 4, 6]),
         LOGITS, order=1, static=True, rtol=1e-4),
    Case("ctc blank in the middle",
         lambda tf, x: tf.nn.ctc_loss_v2(labels(tf, [[0, 2], [3], [2]]), x, None, [7, 4, 6], blank_index=1),
         LOGITS, order=0, static=True),
    Case("greedy", decoder("ctc_greedy_decoder"), LOGITS, order=0),
    Case("greedy unmerged", decoder("ctc_greedy_decoder", merge_repeated=False), LOGITS, order=0, static=True),
    Case("beam", decoder("ctc_beam_search_decoder", top_paths=3), LOGITS, order=0),
    Case("narrow beam", decoder("ctc_beam_search_decoder_v2", beam_width=3, top_paths=2), LOGITS, order=0, static=True),
    Case("collapse repeated", call("nn.collapse_repeated"), REPEATS, np.int32([5, 3])),
    Case("edit distance", distances([[1, 2, 3], [], [4], []], [[1, 3], [5, 6], [], [], [7]], np.int64, True)),
    Case("edit distance of strings", distances([list("kitten"), ["a"]], [list("sitting"), []], object, False)),
    Case("fractional max", fractional("max", True), normal(2, 6, 6, 2), order=1),
    Case("fractional mean", fractional("avg", False), normal(2, 6, 6, 2), order=1, static=True),
    Case("fractional cells outside", UNPOOL, np.int64([1, 2, 2, 1]), normal(1, 1, 1, 1), np.int64([0, 3]),
         np.int64([0, 2]), fails=INVALID),
    Case("fake quant", call("fake_quant_with_min_max_args", -1.1, 2, 3), WIDE, order=1),
    Case("fake quant symmetric", call("fake_quant_with_min_max_args"), WIDE * 3, order=0),
    Case("fake quant positive", call("fake_quant_with_min_max_args", 0.5, 2, narrow_range=True), WIDE, order=1),
    Case("fake quant of one bit", call("fake_quant_with_min_max_args", num_bits=1), WIDE, fails=INVALID),
    Case("fake quant learnt", call("fake_quant_with_min_max_vars", 4), WIDE, np.float32(-1), np.float32(1.7), order=1),
    Case("fake quant unset", call("fake_quant_with_min_max_vars"), WIDE, np.float32(0), np.float32(0), order=1),
    Case("fake quant per channel", call("fake_quant_with_min_max_vars_per_channel"), WIDE, -uniform(3),
         uniform(3, seed=1), order=1),
    Case("fake quant gradient", call("fake_quant_with_min_max_args_gradient", -1, 2), WIDE, WIDE, order=0, static=True),
    Case("fake quant learnt gradient", call("fake_quant_with_min_max_vars_gradient", -1.0, 2.0), WIDE, WIDE, order=0,
         static=True),
    Case("fake quant per channel gradient",
         call("fake_quant_with_min_max_vars_per_channel_gradient", -uniform(3), uniform(3)), WIDE, WIDE, order=0,
         static=True),
    Case("crelu", call("nn.crelu", axis=1), WIDE, order=1),
    Case("swish", call("nn.swish"), WIDE, order=1),
    Case("log poisson", call("nn.log_poisson_loss", True), uniform(3, 4, low=0, high=4), normal(3, 4), order=1),
    Case("confusion matrix", call("confusion_matrix"), np.int32([1, 2, 4, 2]), np.int32([2, 2, 0, 2])),
    Case("confusion matrix weighted", call("confusion_matrix", 3, np.float32, weights=[0.5, 2]), [[1], [2]], [2, 2]),
    Case("confusion matrix too small", call("confusion_matrix", 2), [1, 2], [0, 0], fails=True),
]  # fmt: skip
