"""Has the compiler prove that src/cuda/api declares what NVIDIA's headers do.

Our declarations keep NVIDIA's names. So each function's signature, read with NVIDIA's types, must be exactly that of
NVIDIA's function, and each of our types and constants must match NVIDIA's of the same name.
"""

import os
import re
import subprocess
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[2] / "src"
HEADERS = sorted((SOURCE / "cuda/api").glob("*_api.h"))
TOOLKIT = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "include"
THEIR_HEADERS = ["cuda.h", "cublasLt.h", "cudnn.h", "nccl.h"]

PRELUDE = """
#include <cstddef>
#include <string_view>
#include <type_traits>
namespace ours = tensormill::cuda;
#define QUOTE(name) #name
#define SYMBOL(name) std::string_view(QUOTE(name))
template <typename A, typename B>
constexpr bool kAlike = sizeof(A) == sizeof(B) && alignof(A) == alignof(B) && std::is_enum_v<A> == std::is_enum_v<B> &&
                        std::is_pointer_v<A> == std::is_pointer_v<B> &&
                        (!std::is_arithmetic_v<A> || std::is_same_v<A, B>);
"""


def claims(text):
    functions = re.findall(r'Function<([^>]+)>\s+(\w+)\{\s*library,\s*"(\w+)"\}', text)
    assert len(functions) == text.count("Function<")
    for signature, name, symbol in functions:
        yield f"std::is_same_v<{signature}, decltype({name})>"
        yield f'SYMBOL({name}) == "{symbol}"'
    for name in re.findall(r"^using (\w+) =", text, re.MULTILINE):
        yield f"kAlike<ours::{name}, {name}>"
    for name, value in re.findall(r"\b(CU[A-Z]*_\w+|nccl[A-Z][a-z0-9]+) = ([^,;}]+)", text):
        yield f"{name} == {value}"
    for name, body in re.findall(r"enum (\w+) : int \{([^}]+)\}", text):
        yield f"kAlike<ours::{name}, {name}>"
        yield from (f"std::is_same_v<decltype({member}), {name}>" for member in re.findall(r"(\w+) =", body))
    for name, body in re.findall(r"struct (\w+_t) \{([^}]+)\}", text):
        yield f"kAlike<ours::{name}, {name}>"
        for field in re.findall(r"(\w+)(?:\[\d+\])?;", body):
            yield f"offsetof(ours::{name}, {field}) == offsetof({name}, {field})"
            yield f"kAlike<decltype(ours::{name}::{field}), decltype({name}::{field})>"


def compile_claims(text):
    lines = [f'#include "{header}"' for header in HEADERS] + [f"#include <{header}>" for header in THEIR_HEADERS]
    lines += [PRELUDE, *(f"static_assert({claim});" for claim in claims(text))]
    command = ["clang++-19", "-std=c++20", "-fsyntax-only", "-I", SOURCE, "-isystem", TOOLKIT, "-xc++", "-"]
    return subprocess.run(command, input="\n".join(lines), capture_output=True, text=True)


def has_cuda_13():
    if not all((TOOLKIT / header).exists() for header in THEIR_HEADERS):
        return False
    return re.search(r"#define CUDA_VERSION 13\d{3}\b", (TOOLKIT / "cuda.h").read_text()) is not None


pytestmark = pytest.mark.skipif(not has_cuda_13(), reason="needs the headers of CUDA 13, cuDNN and NCCL")


def test_declarations_match():
    result = compile_claims("".join(header.read_text() for header in HEADERS))
    assert result.returncode == 0, result.stderr


def test_mistakes_are_found():
    result = compile_claims("""
        Function<CUresult(CUdeviceptr*, unsigned)> cuMemAlloc{library, "cuMemAlloc"};
        enum CUresult : int { CUDA_ERROR_NOT_READY = 601 };
        enum ncclRedOp_t : int { ncclMin = 2 };
    """)
    assert result.stderr.count("error: static assertion failed") == 4, result.stderr
