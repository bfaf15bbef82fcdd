"""Decoders, attention and conditional random fields."""

import numpy as np
import pytest

import tensormill
from recorded import error_of, evaluate, numbers, recorded, variables, with_gradients

SYMBOLS = np.array([[1, 2], [0, 3], [2, 2]], np.int32)  # Three steps of two sequences.


def attention_cell(tf, memory, lengths, history=False):
    mechanism = tf.contrib.seq2seq.LuongAttention(2, memory, lengths, scale=True)
    return tf.contrib.seq2seq.AttentionWrapper(tf.nn.rnn_cell.GRUCell(2), mechanism, 2, history)


LEGACY = {
    "basic": lambda tf, s, cell, x, ids: s.basic_rnn_seq2seq(x, x, cell),
    "tied": lambda tf, s, cell, x, ids: s.tied_rnn_seq2seq(x, x, cell, lambda output, step: output * step),
    "embedding": lambda tf, s, cell, x, ids: s.embedding_rnn_seq2seq(ids, ids, cell, 4, 5, 2),
    "fed": lambda tf, s, cell, x, ids: s.embedding_rnn_seq2seq(
        ids, ids, cell, 4, 4, 2, (tf.constant(numbers(2, 4)), tf.zeros([4])), tf.placeholder_with_default(True, [])
    ),
    "attention": lambda tf, s, cell, x, ids: s.embedding_attention_seq2seq(ids, ids, cell, 4, 4, 2, 2, None, True),
    "resumed": lambda tf, s, cell, x, ids: s.attention_decoder(
        x, x[0], tf.stack(x, 1), cell, 1, initial_state_attention=True
    ),
}


@recorded(cases=LEGACY)
def test_legacy_models(tf, model):
    inputs, ids = tf.unstack(numbers(2, 2, 2)), tf.unstack(SYMBOLS[:2])
    return with_gradients(tf, model(tf, tf.contrib.legacy_seq2seq, tf.nn.rnn_cell.BasicRNNCell(2), inputs, ids))


@recorded
def test_legacy_losses(tf):
    s = tf.contrib.legacy_seq2seq
    x, ids, weights = tf.unstack(numbers(3, 2, 4)), tf.unstack(SYMBOLS), tf.unstack(abs(numbers(3, 2)))

    def model(source, target):
        return s.basic_rnn_seq2seq(source, target, tf.nn.rnn_cell.BasicRNNCell(4))

    _, bucketed = s.model_with_buckets(x, x, ids, weights, [(1, 2), (2, 3)], model)
    return with_gradients(
        tf, [s.sequence_loss_by_example(x, ids, weights), s.sequence_loss(x, ids, weights, False, False), bucketed]
    )


@recorded
def test_sequence_loss(tf):
    arguments = tf.constant(numbers(3, 2, 4)), tf.constant(SYMBOLS), tf.constant([[1, 2.0], [0.5, 0], [0, 0]])
    pairs = [(a, b) for a in (False, True) for b in (False, True)]
    flags = [(*pair, False, False) for pair in pairs] + [(False, False, *pair) for pair in pairs]
    return evaluate(tf, [tf.contrib.seq2seq.sequence_loss(*arguments, *each) for each in flags])


def two_mechanisms(tf, s, memory, lengths):
    mechanisms = [s.BahdanauAttention(3, memory, lengths, True), s.LuongAttention(2, memory, probability_fn=s.hardmax)]
    return s.AttentionWrapper(tf.nn.rnn_cell.LSTMCell(2), mechanisms, [1, 2], output_attention=False)


ATTENTION = {
    "luong": lambda tf, s, memory, lengths: attention_cell(tf, memory, lengths, history=True),
    "bahdanau": lambda tf, s, memory, lengths: s.AttentionWrapper(
        tf.nn.rnn_cell.GRUCell(2), s.BahdanauAttention(3, memory, lengths)
    ),
    "both": two_mechanisms,
}


@recorded(cases=ATTENTION, rtol=1e-3)
def test_training_with_attention(tf, make):
    s, memory = tf.contrib.seq2seq, tf.placeholder(tf.float32, [None, None, 2])
    cell = make(tf, s, memory, [2, 3])
    helper = s.TrainingHelper(tf.constant(numbers(2, 3, 1)), tf.placeholder_with_default([3, 1], [None]))
    decoder = s.BasicDecoder(cell, helper, cell.zero_state(tf.shape(memory)[0], tf.float32), tf.layers.Dense(3))
    outputs, state, lengths = s.dynamic_decode(decoder, impute_finished=True)
    state = [x.stack() if isinstance(x, tf.TensorArray) else x for x in tf.nest.flatten(state)]
    names, _, values = with_gradients(tf, [outputs, state, lengths], {memory: numbers(2, 3, 2, seed=1)}, [memory])
    return names, outputs.rnn_output.shape, values


HELPERS = {
    "greedy": lambda tf, s, table: s.GreedyEmbeddingHelper(table, [0, 1], 2),
    "cold": lambda tf, s, table: s.SampleEmbeddingHelper(table, [0, 1], 2, softmax_temperature=1e-6),
    "unscheduled": lambda tf, s, table: s.ScheduledEmbeddingTrainingHelper(tf.ones([2, 2, 2]), [2, 1], table, 0.0),
    "inference": lambda tf, s, table: s.InferenceHelper(
        lambda y: y[:, :2], [2], tf.float32, table[:2], lambda y: y[:, 0] > 0
    ),
    "custom": lambda tf, s, table: s.CustomHelper(
        lambda: (tf.constant([False, False]), table[:2]),
        lambda time, outputs, state: tf.fill([2], time),
        lambda time, outputs, state, sample_ids: (sample_ids >= [0, 2], outputs[:, :2], state),
    ),
}


@recorded(cases=HELPERS)
def test_helpers(tf, make):
    s, cell = tf.contrib.seq2seq, tf.nn.rnn_cell.BasicRNNCell(4)
    decoder = s.BasicDecoder(cell, make(tf, s, tf.constant(numbers(4, 2) * 4)), cell.zero_state(2, tf.float32))
    return evaluate(tf, s.dynamic_decode(decoder, output_time_major=True, maximum_iterations=4))


def test_scheduled_sampling_reads_what_it_drew():
    tf, s = tensormill, tensormill.contrib.seq2seq
    helper = s.ScheduledEmbeddingTrainingHelper(tf.ones([2, 2, 3]), [2, 2], tf.eye(3), [0.0, 1.0])
    ids = helper.sample(0, tf.constant([[0, 0, 99.0]] * 2), None)
    ids, inputs = evaluate(tf, [ids, helper.next_inputs(0, None, None, ids)[1]])
    assert ids.tolist() == [-1, 2]
    assert inputs.tolist() == [[1, 1, 1], [0, 0, 1]]


def test_a_length_beyond_the_inputs_is_refused():
    tf, s, cell = tensormill, tensormill.contrib.seq2seq, tensormill.nn.rnn_cell.BasicRNNCell(1)
    decoder = s.BasicDecoder(cell, s.TrainingHelper(tf.ones([1, 2, 1]), [3]), cell.zero_state(1, tf.float32))
    with pytest.raises(tf.errors.InvalidArgumentError):
        evaluate(tf, s.dynamic_decode(decoder))


@recorded(cases={"plain": (0.0, 0.0, 0), "length": (1.5, 0.0, 1), "coverage": (0.5, 0.3, 3)}, rtol=1e-3)
def test_beam_search(tf, case):
    (length_penalty, coverage_penalty, end), s = case, tf.contrib.seq2seq
    start = tf.placeholder_with_default([1, 2], [None])
    memory, lengths, state = s.tile_batch((numbers(2, 3, 2) * 3, np.array([3, 2]), numbers(2, 2)), 3)
    cell = attention_cell(tf, memory, lengths, history=True)
    state = cell.zero_state(6, tf.float32).clone(cell_state=state)
    layer = tf.layers.Dense(4, lambda logits: logits * 4, use_bias=False)
    decoder = s.BeamSearchDecoder(
        cell, tf.constant(numbers(4, 2) * 3), start, end, state, 3, layer, length_penalty, coverage_penalty
    )
    results = s.dynamic_decode(decoder, maximum_iterations=5)
    return variables(tf), results[0].predicted_ids.shape[1:], evaluate(tf, results)


@recorded
def test_gather_tree(tf):
    draw = np.random.RandomState(0).randint
    ids, parents = draw(0, 6, (5, 3, 2)).astype(np.int32), draw(0, 2, (5, 3, 2)).astype(np.int32)
    return evaluate(tf, tf.contrib.seq2seq.gather_tree(ids, parents, [9, 3, 0], 5))


@recorded
def test_refusals(tf):
    s, cell, memory = tf.contrib.seq2seq, tf.nn.rnn_cell.GRUCell(2), tf.ones([2, 3, 2])

    def attend(lengths):
        return evaluate(tf, s.LuongAttention(2, memory, lengths)(memory[:, 0], None))

    actions = [
        lambda: s.GreedyEmbeddingHelper(memory[0], 1, 2),
        lambda: s.BasicDecoder(cell, None, None),
        lambda: s.dynamic_decode(cell),
        lambda: s.AttentionWrapper(cell, None),
        lambda: s.AttentionWrapper(cell, [s.LuongAttention(2, memory)], [1, 2]),
        lambda: s.LuongAttention(3, memory)(memory[:, 0], None),
        lambda: attend(tf.placeholder_with_default([0, 1], [2])),
        lambda: s.tile_batch(tf.constant(1), 2),
    ]
    return [error_of(action) for action in actions]


@recorded(cases={"ragged": (4, [4, 2, 1, 0]), "one_step": (1, [1, 1, 1, 0])})
def test_crf(tf, case):
    (steps, lengths), crf = case, tf.contrib.crf
    x, lengths = tf.placeholder_with_default(numbers(4, steps, 3), [None, None, 3]), tf.constant(lengths)
    tags = tf.placeholder_with_default(np.random.RandomState(0).randint(0, 3, (4, steps), np.int32), [None, None])
    likelihood, transitions = crf.crf_log_likelihood(x, tags, lengths)
    several = crf.crf_multitag_sequence_score(x, tf.one_hot(tags, 3) < 1, lengths, transitions)
    decoded = crf.crf_decode(x, transitions, lengths)
    viterbi = crf.viterbi_decode(numbers(steps, 3), numbers(3, 3, seed=1))
    names, _, values = with_gradients(tf, likelihood, inputs=[x])
    return names, values, evaluate(tf, [several[:3], decoded]), viterbi


@recorded
def test_mode_names(tf):
    modes = tf.contrib.learn.ModeKeys
    return modes.TRAIN, modes.EVAL, modes.INFER
