"""Training and inference on Spark's executors, each of which must have Tensormill installed."""

from tensormill.spark.inference import predict
from tensormill.spark.training import Worker, train

__all__ = ["Worker", "predict", "train"]
