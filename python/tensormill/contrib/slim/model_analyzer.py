"""How large a model is."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any


def tensor_description(var: Any) -> str:
    return f"({var.dtype.name} {'x'.join(str(extent) for extent in var.shape)})"


def analyze_vars(variables: Iterable[Any], print_info: bool = False) -> tuple[int, int]:
    """The variables' total numbers of elements and of bytes."""
    lines, total_size, total_bytes = ["-" * 9, "Variables: name (type shape) [size]", "-" * 9], 0, 0
    for var in variables:
        size = var.shape.num_elements() or 0
        total_size, total_bytes = total_size + size, total_bytes + size * var.dtype.size
        lines.append(f"{var.name} {tensor_description(var)} [{size}, bytes: {size * var.dtype.size}]")
    if print_info:
        print(*lines, f"Total size of variables: {total_size}", f"Total bytes of variables: {total_bytes}", sep="\n")
    return total_size, total_bytes
