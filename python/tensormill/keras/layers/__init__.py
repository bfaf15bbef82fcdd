"""`tf.keras.layers`."""

from collections.abc import Mapping
from typing import Any

from tensormill.keras import serialization
from tensormill.keras.inputs import Input, InputLayer
from tensormill.keras.layer import InputSpec, Layer
from tensormill.keras.layers.attention import AdditiveAttention, Attention
from tensormill.keras.layers.cells import AbstractRNNCell, DropoutRNNCellMixin, StackedRNNCells
from tensormill.keras.layers.convolutional_recurrent import ConvLSTM2D, ConvLSTM2DCell
from tensormill.keras.layers.convolutions import (
    Conv1D,
    Conv2D,
    Conv2DTranspose,
    Conv3D,
    Conv3DTranspose,
    DepthwiseConv2D,
    SeparableConv1D,
    SeparableConv2D,
)
from tensormill.keras.layers.core import (
    ActivityRegularization,
    Dense,
    Embedding,
    Flatten,
    Masking,
    Permute,
    RepeatVector,
    Reshape,
)
from tensormill.keras.layers.cudnn import CuDNNGRU, CuDNNLSTM
from tensormill.keras.layers.features import DenseFeatures, SequenceFeatures
from tensormill.keras.layers.gated_cells import GRUCell, LSTMCell, PeepholeLSTMCell, SimpleRNNCell
from tensormill.keras.layers.lambdas import Lambda
from tensormill.keras.layers.locally_connected import LocallyConnected1D, LocallyConnected2D
from tensormill.keras.layers.merges import (
    Add,
    Average,
    Concatenate,
    Dot,
    Maximum,
    Minimum,
    Multiply,
    Subtract,
    add,
    average,
    concatenate,
    dot,
    maximum,
    minimum,
    multiply,
    subtract,
)
from tensormill.keras.layers.noise import (
    AlphaDropout,
    Dropout,
    GaussianDropout,
    GaussianNoise,
    SpatialDropout1D,
    SpatialDropout2D,
    SpatialDropout3D,
)
from tensormill.keras.layers.nonlinearities import ELU, Activation, LeakyReLU, PReLU, ReLU, Softmax, ThresholdedReLU
from tensormill.keras.layers.normalization import BatchNormalization, LayerNormalization
from tensormill.keras.layers.pooling import (
    AveragePooling1D,
    AveragePooling2D,
    AveragePooling3D,
    GlobalAveragePooling1D,
    GlobalAveragePooling2D,
    GlobalAveragePooling3D,
    GlobalMaxPooling1D,
    GlobalMaxPooling2D,
    GlobalMaxPooling3D,
    MaxPooling1D,
    MaxPooling2D,
    MaxPooling3D,
)
from tensormill.keras.layers.recurrence import RNN
from tensormill.keras.layers.recurrent import GRU, LSTM, SimpleRNN
from tensormill.keras.layers.resizing import (
    Cropping1D,
    Cropping2D,
    Cropping3D,
    UpSampling1D,
    UpSampling2D,
    UpSampling3D,
    ZeroPadding1D,
    ZeroPadding2D,
    ZeroPadding3D,
)
from tensormill.keras.layers.wrappers import Bidirectional, TimeDistributed, Wrapper

Convolution1D, Convolution2D, Convolution3D = Conv1D, Conv2D, Conv3D
Convolution2DTranspose, Convolution3DTranspose = Conv2DTranspose, Conv3DTranspose
SeparableConvolution1D, SeparableConvolution2D = SeparableConv1D, SeparableConv2D
AvgPool1D, AvgPool2D, AvgPool3D = AveragePooling1D, AveragePooling2D, AveragePooling3D
MaxPool1D, MaxPool2D, MaxPool3D = MaxPooling1D, MaxPooling2D, MaxPooling3D
GlobalAvgPool1D, GlobalMaxPool1D = GlobalAveragePooling1D, GlobalMaxPooling1D
GlobalAvgPool2D, GlobalMaxPool2D = GlobalAveragePooling2D, GlobalMaxPooling2D
GlobalAvgPool3D, GlobalMaxPool3D = GlobalAveragePooling3D, GlobalMaxPooling3D

serialization.register("layer", "BatchNormalizationV1")(BatchNormalization)  # Its name in TensorFlow 1.13's files.


def serialize(layer: Layer) -> Any:
    return serialization.serialize_keras_object(layer)


def deserialize(config: Any, custom_objects: Mapping[str, Any] | None = None) -> Any:
    return serialization.deserialize("layer", config, custom_objects)
