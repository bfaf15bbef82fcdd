"""`tf.contrib.legacy_seq2seq`: encoders and decoders over lists of tensors, one for each time step."""

from tensormill.contrib.legacy_seq2seq.decoders import (
    attention_decoder,
    embedding_attention_decoder,
    embedding_rnn_decoder,
    rnn_decoder,
)
from tensormill.contrib.legacy_seq2seq.losses import model_with_buckets, sequence_loss, sequence_loss_by_example
from tensormill.contrib.legacy_seq2seq.models import (
    basic_rnn_seq2seq,
    embedding_attention_seq2seq,
    embedding_rnn_seq2seq,
    tied_rnn_seq2seq,
)
from tensormill.framework.views import add_views

add_views(__name__, {"python.ops.seq2seq": "contrib.legacy_seq2seq"})
