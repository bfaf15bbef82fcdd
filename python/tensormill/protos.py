"""The message classes and enums of proto/, by name: `protos.GraphDef`, `protos.DataType`.

Protobuf is imported when the first one is asked for. The descriptors live in a private pool, so they cannot clash with
TensorFlow's, which have the same names.
"""

from __future__ import annotations

import os
import threading
from typing import Any

_lock = threading.Lock()
_types: dict[str, Any] = {}


def _load_types() -> dict[str, Any]:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
    from google.protobuf.internal.enum_type_wrapper import EnumTypeWrapper

    with open(os.path.join(os.path.dirname(__file__), "protos.binpb"), "rb") as file:
        descriptors = descriptor_pb2.FileDescriptorSet.FromString(file.read())

    def message_class(descriptor: Any) -> Any:
        cls = message_factory.GetMessageClass(descriptor)
        cls.__module__ = __name__  # Where pickle looks for it.
        for nested in descriptor.nested_types:
            setattr(cls, nested.name, message_class(nested))
        return cls

    pool = descriptor_pool.DescriptorPool()
    types: dict[str, Any] = {}
    for proto in descriptors.file:
        schema = pool.AddSerializedFile(proto.SerializeToString())
        types.update((name, message_class(message)) for name, message in schema.message_types_by_name.items())
        types.update((name, EnumTypeWrapper(enum)) for name, enum in schema.enum_types_by_name.items())
    return types


def __getattr__(name: str) -> Any:
    if name[:1].isupper():  # Tools probe modules for names such as `__path__`, which must not load anything.
        with _lock:
            if not _types:
                _types.update(_load_types())
        if name in _types:
            return _types[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
