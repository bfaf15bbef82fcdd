"""The messages that name a model's inputs and outputs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tensormill import protos
from tensormill.framework import dtypes
from tensormill.framework.graph import Graph, get_default_graph
from tensormill.framework.scoped_names import with_scope
from tensormill.framework.sparse_tensor import SparseTensor
from tensormill.framework.tensor import Tensor, is_tensor
from tensormill.models.constants import Signatures


def build_tensor_info(tensor: Any) -> Any:
    if not is_tensor(tensor):
        raise TypeError(f"Expected a Tensor, a Variable or a SparseTensor, not {tensor!r}")
    info = protos.TensorInfo(dtype=tensor.dtype.as_datatype_enum, tensor_shape=tensor.get_shape().as_proto())
    if isinstance(tensor, SparseTensor):
        info.coo_sparse.indices_tensor_name = tensor.indices.name
        info.coo_sparse.values_tensor_name = tensor.values.name
        info.coo_sparse.dense_shape_tensor_name = tensor.dense_shape.name
    else:
        info.name = tensor.name
    return info


def tensor_names(info: Any) -> list[str]:
    """Those of the dense tensors that a TensorInfo is made of."""
    match info.WhichOneof("encoding"):
        case "name":
            return [info.name]
        case "coo_sparse":
            sparse = info.coo_sparse
            return [sparse.indices_tensor_name, sparse.values_tensor_name, sparse.dense_shape_tensor_name]
        case "composite_tensor":
            return [name for component in info.composite_tensor.components for name in tensor_names(component)]
    raise ValueError(f"The TensorInfo names no tensor: {info}")


def get_tensor_from_tensor_info(tensor_info: Any, graph: Graph | None = None, import_scope: str | None = None) -> Any:
    """A Tensor or a SparseTensor. Any other composite, such as a ragged tensor, comes as the tuple of its parts."""
    graph = graph or get_default_graph()
    parts = [graph.get_tensor_by_name(with_scope(name, import_scope)) for name in tensor_names(tensor_info)]
    spec = tensor_info.composite_tensor.type_spec
    if tensor_info.HasField("coo_sparse") or spec.type_spec_class == spec.SPARSE_TENSOR_SPEC:
        return SparseTensor(*parts)
    return tuple(parts) if tensor_info.HasField("composite_tensor") else parts[0]


def build_signature_def(
    inputs: Mapping[str, Any] | None = None, outputs: Mapping[str, Any] | None = None, method_name: str | None = None
) -> Any:
    """From TensorInfo messages."""
    signature = protos.SignatureDef(method_name=method_name)
    for infos, field in (inputs, signature.inputs), (outputs, signature.outputs):
        for key, info in (infos or {}).items():
            field[key].MergeFromString(info.SerializeToString())
    return signature


def _of_tensors(inputs: Mapping[str, Any], outputs: Mapping[str, Any], method_name: str) -> Any:
    infos = ({key: build_tensor_info(tensor) for key, tensor in tensors.items()} for tensors in (inputs, outputs))
    return build_signature_def(next(infos), next(infos), method_name)


def _check(what: str, tensor: Any, dtype: dtypes.DType) -> None:
    if not is_tensor(tensor) or tensor.dtype.base_dtype != dtype:
        raise ValueError(f"{what} must be a {dtype.name} Tensor, not {tensor!r}")


def predict_signature_def(inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> Any:
    if not inputs or not outputs:
        raise ValueError("Prediction inputs and outputs cannot be None or empty.")
    return _of_tensors(inputs, outputs, Signatures.PREDICT_METHOD_NAME)


def regression_signature_def(examples: Tensor, predictions: Tensor) -> Any:
    _check("Regression examples", examples, dtypes.string)
    _check("Regression predictions", predictions, dtypes.float32)
    outputs = {Signatures.REGRESS_OUTPUTS: predictions}
    return _of_tensors({Signatures.REGRESS_INPUTS: examples}, outputs, Signatures.REGRESS_METHOD_NAME)


def classification_signature_def(examples: Tensor, classes: Tensor | None, scores: Tensor | None) -> Any:
    _check("Classification examples", examples, dtypes.string)
    outputs = {}
    if classes is not None:
        _check("Classification classes", classes, dtypes.string)
        outputs[Signatures.CLASSIFY_OUTPUT_CLASSES] = classes
    if scores is not None:
        _check("Classification scores", scores, dtypes.float32)
        outputs[Signatures.CLASSIFY_OUTPUT_SCORES] = scores
    if not outputs:
        raise ValueError("Classification classes and scores cannot both be None.")
    return _of_tensors({Signatures.CLASSIFY_INPUTS: examples}, outputs, Signatures.CLASSIFY_METHOD_NAME)


def is_valid_signature(signature_def: Any) -> bool:
    """Whether it has the inputs and outputs that its method asks for."""
    if signature_def is None:
        return False
    inputs = {key: info.dtype for key, info in signature_def.inputs.items()}
    outputs = {key: info.dtype for key, info in signature_def.outputs.items()}
    string, float32 = dtypes.string.as_datatype_enum, dtypes.float32.as_datatype_enum
    match signature_def.method_name:
        case Signatures.PREDICT_METHOD_NAME:
            return bool(inputs and outputs)
        case Signatures.REGRESS_METHOD_NAME:
            return inputs == {Signatures.REGRESS_INPUTS: string} and outputs == {Signatures.REGRESS_OUTPUTS: float32}
        case Signatures.CLASSIFY_METHOD_NAME:
            allowed = {Signatures.CLASSIFY_OUTPUT_CLASSES: string, Signatures.CLASSIFY_OUTPUT_SCORES: float32}
            return (
                inputs == {Signatures.CLASSIFY_INPUTS: string} and bool(outputs) and outputs.items() <= allowed.items()
            )
    return False
