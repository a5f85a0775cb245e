"""Reading a kernel's parameters from its CUDA source, so that arguments get their C types."""

import re
from typing import NamedTuple

_NAMED = {
    "void": None,
    "bool": "bool",
    "float": "float32",
    "double": "float64",
    "half": "float16",
    "__half": "float16",
    "__nv_bfloat16": "bfloat16",
    "float2": "complex64",
    "double2": "complex128",
    "cuFloatComplex": "complex64",
    "cuDoubleComplex": "complex128",
    "size_t": "uint64",
    "ptrdiff_t": "int64",
    **{f"{u}int{bits}_t": f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)},
}
_INTEGER_WORDS = {"signed", "unsigned", "char", "short", "int", "long"}
_QUALIFIERS = {"const", "volatile", "__restrict__", "__restrict", "__grid_constant__"}
_HINT = "give `signature` with plain C types, and `void*` for any other pointer"


class Parameter(NamedTuple):
    name: str
    # That of the elements, for a pointer. `void*` has none.
    dtype: str | None
    # `None` unless it is a pointer.
    mode: str | None


def find(source: str, name: str) -> str:
    """Return the text of a kernel's parameters."""
    code = re.sub(r"//[^\n]*|/\*.*?\*/", " ", source, flags=re.DOTALL)
    pattern = rf"__global__[^;{{}}]*?\b{re.escape(name)}\s*\(([^()]*)\)\s*\{{"
    found: list[str] = re.findall(pattern, code)
    if len(found) != 1:
        raise ValueError(
            f"the source defines the kernel `{name}` {len(found)} times. If the preprocessor makes "
            f"it, {_HINT}"
        )
    return found[0]


def parse(signature: str) -> list[Parameter]:
    """Return the parameters in a text such as `const float* x, int n`."""
    texts = [] if signature.strip() in ("", "void") else signature.split(",")
    return [_parameter(text) for text in texts]


def _parameter(text: str) -> Parameter:
    refusal = ValueError(f"the parameter `{text.strip()}` is not understood: {_HINT}")
    words = re.findall(r"\w+|\S", re.sub(r"(\w+)\s*\[\w*\]\s*$", r"* \1", text))
    if len(words) < 2 or not words[-1].isidentifier() or words[-1] in _INTEGER_WORDS:
        raise refusal
    name, is_pointer = words.pop(), "*" in words
    star = words.index("*") if is_pointer else len(words)
    kind = [word for word in words[:star] if word not in _QUALIFIERS]
    if not kind or not _QUALIFIERS.issuperset(words[star + 1 :]):
        raise refusal
    if _INTEGER_WORDS.issuperset(kind):
        bits = 8 if "char" in kind else 16 if "short" in kind else 64 if "long" in kind else 32
        dtype: str | None = f"{'u' * ('unsigned' in kind)}int{bits}"
    elif len(kind) == 1 and kind[0] in _NAMED and (is_pointer or kind != ["void"]):
        dtype = _NAMED[kind[0]]
    else:
        raise refusal
    mode = "Read" if "const" in words[:star] else "Update"
    return Parameter(name, dtype, mode if is_pointer else None)
