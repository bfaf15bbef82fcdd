"""`tf.contrib.saved_model`: older names for Keras's SavedModels."""

from tensormill.keras.saving.files import export_saved_model as save_keras_model
from tensormill.keras.saving.files import load_from_saved_model as load_keras_model

__all__ = ["load_keras_model", "save_keras_model"]
