"""Runs a GraphDef through the C API of either engine, for op_sweep.py. The timed loop is op_sweep_loop.c."""

import ctypes
from collections.abc import Mapping, Sequence
from ctypes import c_char_p, c_int, c_int64, c_long, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

STRING_BYTES = 24  # sizeof(TF_TString)


class Output(ctypes.Structure):
    _fields_ = (("operation", c_void_p), ("index", c_int))


class Step(ctypes.Structure):
    _fields_ = (
        *((name, c_void_p) for name in ("run", "delete_tensor", "session", "feeds", "values", "fetches", "results")),
        ("targets", c_void_p),
        ("status", c_void_p),
        *((name, c_int) for name in ("feed_count", "fetch_count", "target_count")),
    )


# The result, and then the parameters.
SIGNATURES = {
    "TF_NewStatus": (c_void_p,),
    "TF_GetCode": (c_int, c_void_p),
    "TF_Message": (c_char_p, c_void_p),
    "TF_NewBufferFromString": (c_void_p, c_char_p, c_size_t),
    "TF_DeleteBuffer": (None, c_void_p),
    "TF_NewGraph": (c_void_p,),
    "TF_DeleteGraph": (None, c_void_p),
    "TF_NewImportGraphDefOptions": (c_void_p,),
    "TF_GraphImportGraphDef": (None, c_void_p, c_void_p, c_void_p, c_void_p),
    "TF_GraphOperationByName": (c_void_p, c_void_p, c_char_p),
    "TF_NewSessionOptions": (c_void_p,),
    "TF_DeleteSessionOptions": (None, c_void_p),
    "TF_SetConfig": (None, c_void_p, c_char_p, c_size_t, c_void_p),
    "TF_NewSession": (c_void_p, c_void_p, c_void_p, c_void_p),
    "TF_DeleteSession": (None, c_void_p, c_void_p),
    "TF_AllocateTensor": (c_void_p, c_int, c_void_p, c_int, c_size_t),
    "TF_DeleteTensor": (None, c_void_p),
    "TF_TensorData": (c_void_p, c_void_p),
    "TF_TensorByteSize": (c_size_t, c_void_p),
    "TF_StringInit": (None, c_void_p),
    "TF_StringCopy": (None, c_void_p, c_char_p, c_size_t),
    "TF_StringGetDataPointer": (c_void_p, c_void_p),
    "TF_StringGetSize": (c_size_t, c_void_p),
}


class Library:
    def __init__(self, path: Path, loop: Path) -> None:
        self.api = ctypes.CDLL(str(path))
        for name, (result, *parameters) in SIGNATURES.items():
            function = getattr(self.api, name)
            function.restype, function.argtypes = result, parameters
        self.repeat = ctypes.CDLL(str(loop)).repeat
        self.repeat.restype, self.repeat.argtypes = None, (ctypes.POINTER(Step), c_long)
        self.status = self.api.TF_NewStatus()
        self.import_options = self.api.TF_NewImportGraphDefOptions()

    def check(self) -> None:
        if self.api.TF_GetCode(self.status):
            raise RuntimeError(self.api.TF_Message(self.status).decode())

    def tensor(self, dtype: Any, array: np.ndarray) -> int:
        size = array.size * STRING_BYTES if array.dtype == object else array.nbytes
        shape = (c_int64 * array.ndim)(*array.shape)
        tensor = self.api.TF_AllocateTensor(dtype.as_datatype_enum, shape, array.ndim, size)
        data = self.api.TF_TensorData(tensor)
        if array.dtype != object:
            ctypes.memmove(data, array.ctypes.data, size)
            return tensor
        for place, text in zip(range(data, data + size, STRING_BYTES), array.flat, strict=True):
            self.api.TF_StringInit(place)
            self.api.TF_StringCopy(place, text, len(text))
        return tensor

    def elements(self, dtype: Any, tensor: int) -> np.ndarray:
        data, size = self.api.TF_TensorData(tensor), self.api.TF_TensorByteSize(tensor)
        if dtype.name != "string":
            return np.frombuffer(ctypes.string_at(data, size), dtype.as_numpy_dtype)
        texts = [
            ctypes.string_at(self.api.TF_StringGetDataPointer(place), self.api.TF_StringGetSize(place))
            for place in range(data, data + size, STRING_BYTES)
        ]
        return np.array(texts, object)


class CSession:
    """A session on a copy of `graph`. Its methods take the Python graph's tensors and operations."""

    def __init__(self, library: Library, graph: Any, config: bytes) -> None:
        self.library, api = library, library.api
        self.tensor_lists: list[ctypes.Array] = []
        self.graph = api.TF_NewGraph()
        serialized = graph.as_graph_def().SerializeToString()
        buffer = api.TF_NewBufferFromString(serialized, len(serialized))
        api.TF_GraphImportGraphDef(self.graph, buffer, library.import_options, library.status)
        api.TF_DeleteBuffer(buffer)
        library.check()
        options = api.TF_NewSessionOptions()
        api.TF_SetConfig(options, config, len(config), library.status)
        self.session = api.TF_NewSession(self.graph, options, library.status)
        api.TF_DeleteSessionOptions(options)
        library.check()

    def close(self) -> None:
        api = self.library.api
        for tensors in self.tensor_lists:
            for tensor in tensors:
                api.TF_DeleteTensor(tensor)
        api.TF_DeleteSession(self.session, self.library.status)
        api.TF_DeleteGraph(self.graph)

    def operation(self, op: Any) -> int:
        return self.library.api.TF_GraphOperationByName(self.graph, op.name.encode())

    def outputs(self, tensors: Sequence[Any]) -> ctypes.Array:
        return (Output * len(tensors))(*(Output(self.operation(t.op), t.value_index) for t in tensors))

    def step(self, fetches: Sequence[Any], targets: Sequence[Any], feeds: Mapping[Any, np.ndarray]) -> "CStep":
        return CStep(self, fetches, targets, feeds)


class CStep:
    def __init__(
        self, session: CSession, fetches: Sequence[Any], targets: Sequence[Any], feeds: Mapping[Any, np.ndarray]
    ) -> None:
        self.library, self.fetches = session.library, fetches
        values = (c_void_p * len(feeds))(*(self.library.tensor(feed.dtype, array) for feed, array in feeds.items()))
        self.tensors = (c_void_p * len(fetches))()
        session.tensor_lists += values, self.tensors
        operations = (c_void_p * len(targets))(*map(session.operation, targets))
        self.arrays = session.outputs(list(feeds)), values, session.outputs(fetches), self.tensors, operations
        self.step = Step(
            ctypes.cast(self.library.api.TF_SessionRun, c_void_p),
            ctypes.cast(self.library.api.TF_DeleteTensor, c_void_p),
            session.session,
            *map(ctypes.addressof, self.arrays),
            self.library.status,
            len(feeds),
            len(fetches),
            len(targets),
        )

    def repeat(self, count: int) -> None:
        self.library.repeat(self.step, count)
        self.library.check()

    def results(self) -> list[np.ndarray]:
        return [self.library.elements(f.dtype, tensor) for f, tensor in zip(self.fetches, self.tensors, strict=True)]
