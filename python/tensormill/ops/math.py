"""Elementwise arithmetic and logic, casts and matrix products."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Protocol

from tensormill import raw_ops
from tensormill.framework import dtypes
from tensormill.framework.exports import export
from tensormill.framework.graph import name_scope
from tensormill.framework.indexed_slices import IndexedSlices
from tensormill.framework.sparse_tensor import SparseTensor
from tensormill.framework.tensor import Tensor, convert_to_tensor, first_tensor

# The ops that also take a SparseTensor.
_KEEP_ZERO = frozenset({"BesselI1e", "Erf", "Neg", "Sign", "Sqrt", "Square", "Tanh"})


class Unary(Protocol):
    def __call__(self, x: Any, name: str | None = None) -> Tensor: ...


class Binary(Protocol):
    def __call__(self, x: Any, y: Any, name: str | None = None) -> Tensor: ...


def _publish(function: Any, op: str, names: tuple[str, ...]) -> Any:
    function.__name__ = function.__qualname__ = names[0].rpartition(".")[2]
    function.__doc__ = f"Applies {op} to each element."
    return export(*names)(function)


def _unary(op: str, *names: str) -> Unary:
    def function(x: Any, name: str | None = None) -> Any:
        if isinstance(x, SparseTensor) and op in _KEEP_ZERO:
            return x.with_values(function(x.values, name))
        return getattr(raw_ops, op)(x, name=name)

    return _publish(function, op, names)


def _binary(op: str, *names: str, node_name: str | None = None) -> Binary:
    def function(x: Any, y: Any, name: str | None = None) -> Tensor:
        return getattr(raw_ops, op)(x, y, name=name or node_name)

    return _publish(function, op, names)


acos = _unary("Acos", "math.acos", "acos")
acosh = _unary("Acosh", "math.acosh", "acosh")
asin = _unary("Asin", "math.asin", "asin")
asinh = _unary("Asinh", "math.asinh", "asinh")
atan = _unary("Atan", "math.atan", "atan")
atanh = _unary("Atanh", "math.atanh", "atanh")
bessel_i0e = _unary("BesselI0e", "math.bessel_i0e")
bessel_i1e = _unary("BesselI1e", "math.bessel_i1e")
ceil = _unary("Ceil", "math.ceil", "ceil")
cos = _unary("Cos", "math.cos", "cos")
cosh = _unary("Cosh", "math.cosh", "cosh")
digamma = _unary("Digamma", "math.digamma", "digamma")
erf = _unary("Erf", "math.erf", "erf")
erfc = _unary("Erfc", "math.erfc", "erfc")
exp = _unary("Exp", "math.exp", "exp")
expm1 = _unary("Expm1", "math.expm1", "expm1")
floor = _unary("Floor", "math.floor", "floor")
invert = _unary("Invert", "bitwise.invert")
is_finite = _unary("IsFinite", "math.is_finite", "is_finite", "debugging.is_finite")
is_inf = _unary("IsInf", "math.is_inf", "is_inf", "debugging.is_inf")
is_nan = _unary("IsNan", "math.is_nan", "is_nan", "debugging.is_nan")
lgamma = _unary("Lgamma", "math.lgamma", "lgamma")
log = _unary("Log", "math.log", "log")
log1p = _unary("Log1p", "math.log1p", "log1p")
logical_not = _unary("LogicalNot", "math.logical_not", "logical_not")
negative = _unary("Neg", "math.negative", "negative")
reciprocal = _unary("Reciprocal", "math.reciprocal", "reciprocal")
rint = _unary("Rint", "math.rint", "rint")
rsqrt = _unary("Rsqrt", "math.rsqrt", "rsqrt")
sigmoid = _unary("Sigmoid", "math.sigmoid", "sigmoid", "nn.sigmoid")
sign = _unary("Sign", "math.sign", "sign")
sin = _unary("Sin", "math.sin", "sin")
sinh = _unary("Sinh", "math.sinh", "sinh")
sqrt = _unary("Sqrt", "math.sqrt", "sqrt")
square = _unary("Square", "math.square", "square")
tan = _unary("Tan", "math.tan", "tan")
tanh = _unary("Tanh", "math.tanh", "tanh", "nn.tanh")

add = _binary("Add", "math.add", "add")
divide_no_nan = _binary("DivNoNan", "math.divide_no_nan", "div_no_nan", node_name="div_no_nan")
equal = _binary("Equal", "math.equal", "equal")
floor_div = _binary("FloorDiv", "floor_div")
floordiv = _binary("FloorDiv", "math.floordiv", "floordiv", node_name="floordiv")
floormod = _binary("FloorMod", "math.floormod", "floormod", "math.mod", "mod")
greater = _binary("Greater", "math.greater", "greater")
greater_equal = _binary("GreaterEqual", "math.greater_equal", "greater_equal")
less = _binary("Less", "math.less", "less")
less_equal = _binary("LessEqual", "math.less_equal", "less_equal")
logical_and = _binary("LogicalAnd", "math.logical_and", "logical_and")
logical_or = _binary("LogicalOr", "math.logical_or", "logical_or")
maximum = _binary("Maximum", "math.maximum", "maximum")
minimum = _binary("Minimum", "math.minimum", "minimum")
multiply = _binary("Mul", "math.multiply", "multiply")
multiply_no_nan = _binary("MulNoNan", "math.multiply_no_nan", node_name="multiply_no_nan")
not_equal = _binary("NotEqual", "math.not_equal", "not_equal")
pow = _binary("Pow", "math.pow", "pow")
realdiv = _binary("RealDiv", "realdiv")
squared_difference = _binary("SquaredDifference", "math.squared_difference", "squared_difference")
subtract = _binary("Sub", "math.subtract", "subtract")
truncatediv = _binary("TruncateDiv", "truncatediv")
truncatemod = _binary("TruncateMod", "truncatemod")
xdivy = _binary("Xdivy", "math.xdivy")
xlogy = _binary("Xlogy", "math.xlogy")

bitwise_and = _binary("BitwiseAnd", "bitwise.bitwise_and")
bitwise_or = _binary("BitwiseOr", "bitwise.bitwise_or")
bitwise_xor = _binary("BitwiseXor", "bitwise.bitwise_xor")
left_shift = _binary("LeftShift", "bitwise.left_shift")
right_shift = _binary("RightShift", "bitwise.right_shift")


@export("math.abs", "abs")
def abs(x: Any, name: str | None = None) -> Any:
    """The magnitude of a complex number is real."""
    if isinstance(x, SparseTensor):
        return x.with_values(abs(x.values, name))
    with name_scope(name, "Abs", [x]) as scope:
        x = convert_to_tensor(x, name="x")
        if x.dtype.is_complex:
            return raw_ops.ComplexAbs(x, x.dtype.real_dtype, name=scope)
        return raw_ops.Abs(x, name=scope)


@export("math.conj", "conj")
def conj(x: Any, name: str | None = None) -> Tensor:
    x = convert_to_tensor(x, name="x")
    return raw_ops.Conj(x, name=name) if x.dtype.is_complex else x


def operands(x: Any, y: Any, names: str = "xy") -> tuple[Tensor, Tensor]:
    """Two tensors. A value takes the dtype of whichever is a tensor already, or else the first's."""
    if first_tensor(x) is None and (tensor := first_tensor(y)) is not None:
        x = convert_to_tensor(x, tensor.dtype, names[0])
    x = convert_to_tensor(x, name=names[0])
    return x, convert_to_tensor(y, x.dtype if first_tensor(y) is None else None, names[1])


@export("math.truediv", "truediv")
def truediv(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Divides as Python 3 does: integers become floats that can hold them."""
    with name_scope(name, "truediv", [x, y]) as scope:
        x, y = operands(x, y)
        if x.dtype.is_integer and x.dtype.base_dtype is y.dtype.base_dtype:  # The engine reports a mismatch.
            dtype = dtypes.float32 if x.dtype.size <= 2 else dtypes.float64
            x, y = cast(x, dtype), cast(y, dtype)
        return realdiv(x, y, scope)


export("math.divide", "divide")(truediv)


@export("div")
def div(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Divides as Python 2 does: the quotient of integers is rounded down."""
    with name_scope(name, "div", [x, y]) as scope:
        x, y = operands(x, y)
        return (floor_div if x.dtype.is_integer else realdiv)(x, y, scope)


@export("math.round", "round")
def round(x: Any, name: str | None = None) -> Tensor:
    """Ties go to the even integer."""
    x = convert_to_tensor(x, name="x")
    return x if x.dtype.is_integer else raw_ops.Round(x, name=name)


@export("math.log_sigmoid", "log_sigmoid")
def log_sigmoid(x: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "LogSigmoid", [x]) as scope:
        return negative(raw_ops.Softplus(negative(x)), scope)


@export("math.logical_xor", "logical_xor")
def logical_xor(x: Any, y: Any, name: str | None = "LogicalXor") -> Tensor:
    return logical_and(logical_or(x, y), logical_not(logical_and(x, y)), name)


@export("math.add_n", "add_n")
def add_n(inputs: Iterable[Any], name: str | None = None) -> Tensor:
    terms = [] if isinstance(inputs, Tensor) else [convert_to_tensor(term) for term in inputs]
    if not terms:
        raise ValueError("inputs must be a list of at least one tensor, all with the same dtype and shape")
    if len(terms) > 1:
        return raw_ops.AddN(terms, name=name)
    return raw_ops.Identity(terms[0], name=name) if name else terms[0]


@export("math.accumulate_n", "accumulate_n")
def accumulate_n(inputs: Iterable[Any], shape: Any = None, tensor_dtype: Any = None, name: str | None = None) -> Tensor:
    """`add_n`, with a shape and a dtype to check."""
    total = add_n(inputs, name)
    if tensor_dtype is not None and not total.dtype.is_compatible_with(tensor_dtype):
        raise TypeError(f"tensor_dtype is {tensor_dtype}, but input is of type {total.dtype}")
    total.set_shape(shape)
    return total


@export("math.scalar_mul", "scalar_mul")
def scalar_mul(scalar: Any, x: Any, name: str | None = None) -> Tensor | IndexedSlices:
    scalar = convert_to_tensor(scalar, x.dtype, "scalar")
    if scalar.shape.rank != 0:
        raise ValueError(f"Only scalar multiply works, got shape {scalar.shape}")
    if isinstance(x, IndexedSlices):
        return IndexedSlices(multiply(scalar, x.values, name), x.indices, x.dense_shape)
    return multiply(scalar, x, name)


@export("cast", "dtypes.cast")
def cast(x: Any, dtype: Any, name: str | None = None) -> Any:
    """Integers that do not fit wrap around, and floats are truncated towards zero."""
    dtype = dtypes.as_dtype(dtype).base_dtype
    if isinstance(x, IndexedSlices):
        return IndexedSlices(cast(x.values, dtype, name), x.indices, x.dense_shape)
    if isinstance(x, SparseTensor):
        return x.with_values(cast(x.values, dtype, name))
    if isinstance(x, Tensor) and x.dtype.base_dtype is dtype:
        return x
    with name_scope(name, "Cast", [x]) as scope:
        x = convert_to_tensor(x, name="x")
        return x if x.dtype.base_dtype is dtype else raw_ops.Cast(x, DstT=dtype, name=scope)


@export("dtypes.saturate_cast", "saturate_cast")
def saturate_cast(value: Any, dtype: Any, name: str | None = None) -> Tensor:
    """As `cast`, but what does not fit becomes the nearest number that does."""
    with name_scope(name, "saturate_cast", [value]) as scope:
        value = convert_to_tensor(value, name="value")
        source, dtype = value.dtype.base_dtype, dtypes.as_dtype(dtype).base_dtype
        if float(source.min) < float(dtype.min):
            value = maximum(value, source.as_numpy_dtype(dtype.min))
        if float(source.max) <= float(dtype.max):
            return cast(value, dtype, scope)
        # A float may round the limit up, past what the result can hold.
        return where_v2(
            value >= source.as_numpy_dtype(dtype.max), dtype.as_numpy_dtype(dtype.max), cast(value, dtype), scope
        )


def _define_cast(public_name: str, dtype: dtypes.DType, node_name: str) -> None:
    def function(x: Any, name: str | None = node_name) -> Any:
        return cast(x, dtype, name)

    function.__name__ = function.__qualname__ = public_name
    export(public_name)(function)


_define_cast("to_bfloat16", dtypes.bfloat16, "ToBFloat16")
_define_cast("to_complex64", dtypes.complex64, "ToComplex64")
_define_cast("to_complex128", dtypes.complex128, "ToComplex128")
_define_cast("to_double", dtypes.float64, "ToDouble")
_define_cast("to_float", dtypes.float32, "ToFloat")
_define_cast("to_int32", dtypes.int32, "ToInt32")
_define_cast("to_int64", dtypes.int64, "ToInt64")


@export("linalg.matmul", "matmul")
def matmul(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    name: str | None = None,
) -> Tensor:
    """Multiplies matrices, or batches of them that broadcast. The hints about sparsity make no difference."""
    if (transpose_a and adjoint_a) or (transpose_b and adjoint_b):
        raise ValueError("An operand cannot be both transposed and adjointed.")
    with name_scope(name, "MatMul", [a, b]) as scope:
        a, b = operands(a, b, "ab")
        is_batch = any(rank is None or rank > 2 for rank in (a.shape.rank, b.shape.rank))
        product = raw_ops.BatchMatMulV2 if is_batch else raw_ops.MatMul
        # One op's flags conjugate, and the other's do not.
        a = conj(a) if (transpose_a if is_batch else adjoint_a) else a
        b = conj(b) if (transpose_b if is_batch else adjoint_b) else b
        return product(a, b, bool(transpose_a or adjoint_a), bool(transpose_b or adjoint_b), name=scope)


def _where(select: Any, condition: Any, x: Any, y: Any, name: str | None) -> Tensor:
    if x is None and y is None:
        return raw_ops.Where(condition, name=name)
    if x is None or y is None:
        raise ValueError("x and y must both be non-None or both be None.")
    return select(condition, x, y, name=name)


@export("where")
def where(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Tensor:
    """Elements, or rows, of `x` where the condition holds and of `y` elsewhere. With neither, its true positions."""
    return _where(raw_ops.Select, condition, x, y, name)


@export("where_v2")
def where_v2(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Tensor:
    """As `where`, but the three broadcast."""
    return _where(raw_ops.SelectV2, condition, x, y, name)
