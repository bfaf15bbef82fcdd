"""`tf.keras.utils`."""

from tensormill.keras.serialization import (
    CustomObjectScope,
    custom_object_scope,
    deserialize_keras_object,
    get_custom_objects,
    serialize_keras_object,
)
from tensormill.keras.utils.arrays import HDF5Matrix, normalize, to_categorical
from tensormill.keras.utils.batches import GeneratorEnqueuer, OrderedEnqueuer, Sequence, SequenceEnqueuer
from tensormill.keras.utils.diagrams import plot_model
from tensormill.keras.utils.downloads import get_file
from tensormill.keras.utils.progress import Progbar
from tensormill.keras.utils.towers import multi_gpu_model
