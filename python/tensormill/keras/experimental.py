"""`tf.keras.experimental`."""

from tensormill.keras.layers import PeepholeLSTMCell, SequenceFeatures
from tensormill.keras.optimizers.schedules import (
    CosineDecay,
    CosineDecayRestarts,
    LinearCosineDecay,
    NoisyLinearCosineDecay,
)
