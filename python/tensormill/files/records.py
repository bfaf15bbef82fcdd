"""Writing and reading TFRecord files, and the messages that they usually hold."""

from __future__ import annotations

from tensormill.framework.exports import export_proto

export_proto("train.BytesList", "train.FloatList", "train.Int64List", "train.Feature", "train.Features")
export_proto("train.Example", "train.FeatureList", "train.FeatureLists", "train.SequenceExample")
