"""Optimizers and the state of a training run."""

from tensormill.framework.exports import export_from

export_from("tensormill.training.object_checkpoint", "train.Checkpoint", "train.CheckpointManager")
