"""`tf.contrib.seq2seq`: decoders that run as while loops, and attention."""

from tensormill.contrib.seq2seq.attention import AttentionMechanism, BahdanauAttention, LuongAttention, hardmax
from tensormill.contrib.seq2seq.attention_wrapper import AttentionWrapper, AttentionWrapperState
from tensormill.contrib.seq2seq.beam_search import (
    BeamSearchDecoder,
    BeamSearchDecoderOutput,
    BeamSearchDecoderState,
    FinalBeamSearchDecoderOutput,
    gather_tree,
    tile_batch,
)
from tensormill.contrib.seq2seq.decoder import BasicDecoder, BasicDecoderOutput, Decoder, dynamic_decode
from tensormill.contrib.seq2seq.helpers import (
    CustomHelper,
    GreedyEmbeddingHelper,
    Helper,
    InferenceHelper,
    SampleEmbeddingHelper,
    ScheduledEmbeddingTrainingHelper,
    TrainingHelper,
)
from tensormill.contrib.seq2seq.loss import sequence_loss
from tensormill.framework.views import add_views

_MODULES = "attention_wrapper", "basic_decoder", "beam_search_decoder", "beam_search_ops", "decoder", "helper", "loss"
add_views(__name__, {f"python.ops.{name}": "contrib.seq2seq" for name in _MODULES})
