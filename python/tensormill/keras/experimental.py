"""`tf.keras.experimental`."""

from tensormill.keras.layers import PeepholeLSTMCell, SequenceFeatures
from tensormill.keras.optimizers.schedules import (
    CosineDecay,
    CosineDecayRestarts,
    LinearCosineDecay,
    NoisyLinearCosineDecay,
)
from tensormill.keras.saving.files import export_saved_model, load_from_saved_model
