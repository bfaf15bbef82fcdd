"""`tf.contrib.rnn`: the cells of `tf.nn.rnn_cell`, and more."""

from tensormill.contrib.rnn.cells import GRUBlockCellV2, LayerNormBasicLSTMCell, LSTMBlockCell, NASCell
from tensormill.contrib.rnn.projections import EmbeddingWrapper, InputProjectionWrapper, OutputProjectionWrapper
from tensormill.contrib.rnn.sequences import (
    FusedRNNCell,
    FusedRNNCellAdaptor,
    LSTMBlockFusedCell,
    TimeReversedFusedRNN,
    stack_bidirectional_dynamic_rnn,
    stack_bidirectional_rnn,
)
from tensormill.framework.views import add_views
from tensormill.rnn.base import LayerRNNCell, LSTMStateTuple, RNNCell
from tensormill.rnn.cells import BasicLSTMCell, BasicRNNCell, GRUCell, LSTMCell
from tensormill.rnn.static import static_bidirectional_rnn, static_rnn, static_state_saving_rnn
from tensormill.rnn.wrappers import DeviceWrapper, DropoutWrapper, MultiRNNCell, ResidualWrapper

add_views(
    __name__,
    {f"python.ops.{name}": "contrib.rnn" for name in ("fused_rnn_cell", "lstm_ops", "rnn", "rnn_cell")}
    | {"python.ops.core_rnn_cell": "_linear=contrib.rnn.projections.linear contrib.rnn"},
)
