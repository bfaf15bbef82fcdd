"""Tells TensorBoard's projector which variables of a checkpoint are embeddings."""

from __future__ import annotations

import os
from typing import Any

from google.protobuf import text_format

from tensormill.files.gfile import GFile
from tensormill.protos import EmbeddingInfo, ProjectorConfig, SpriteMetadata

__all__ = ["EmbeddingInfo", "ProjectorConfig", "SpriteMetadata", "visualize_embeddings"]


def visualize_embeddings(summary_writer: Any, config: Any) -> None:
    """Takes a FileWriter, or its folder."""
    folder = summary_writer if isinstance(summary_writer, (str, os.PathLike)) else summary_writer.get_logdir()
    with GFile(os.path.join(folder, "projector_config.pbtxt"), "w") as file:
        file.write(text_format.MessageToString(config))
