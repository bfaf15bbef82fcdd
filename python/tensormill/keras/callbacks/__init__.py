"""`tf.keras.callbacks`."""

from tensormill.keras.callbacks.base import Callback, CallbackList, LambdaCallback
from tensormill.keras.callbacks.reports import BaseLogger, CSVLogger, History, ProgbarLogger
from tensormill.keras.callbacks.steering import (
    EarlyStopping,
    LearningRateScheduler,
    ModelCheckpoint,
    ReduceLROnPlateau,
    TerminateOnNaN,
)
from tensormill.keras.callbacks.tensorboard import TensorBoard

__all__ = [
    "BaseLogger",
    "CSVLogger",
    "Callback",
    "CallbackList",
    "EarlyStopping",
    "History",
    "LambdaCallback",
    "LearningRateScheduler",
    "ModelCheckpoint",
    "ProgbarLogger",
    "ReduceLROnPlateau",
    "TensorBoard",
    "TerminateOnNaN",
]
