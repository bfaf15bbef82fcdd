"""An embedding table as a layer."""

from __future__ import annotations

from typing import Any

from tensormill.contrib.framework.variables import model_variable
from tensormill.framework.tensor import Tensor
from tensormill.ops.embeddings import embedding_lookup
from tensormill.ops.variable_scope import variable_scope


def embed_sequence(
    ids: Any,
    vocab_size: int | None = None,
    embed_dim: int | None = None,
    unique: bool = False,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool = True,
    scope: Any = None,
    reuse: Any = None,
) -> Tensor:
    """`unique` would fetch each row only once, which does not change the result."""
    if not (reuse or (vocab_size and embed_dim)):
        raise ValueError(f"Must specify vocab size and embedding dimension when not reusing: {vocab_size}, {embed_dim}")
    with variable_scope(scope, "EmbedSequence", [ids], reuse=reuse):
        options = {"initializer": initializer, "regularizer": regularizer, "trainable": trainable}
        return embedding_lookup(model_variable("embeddings", [vocab_size, embed_dim], **options), ids)
