"""A hash of what a module does, which comments, docstrings and layout do not change.

`ast.dump` would differ between Python versions, and so make a pulled cache miss.
"""

import ast
import hashlib
from itertools import groupby
from pathlib import Path

UNTOLD = ("ctx", "kind", "type_comment", "type_ignores")
MAX_TEXT_BYTES = 2**20


def _does_nothing(node: object) -> bool:
    return isinstance(node, ast.Pass) or (
        isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    )


def _text_parts(node: ast.JoinedStr) -> list[object]:
    """Versions differ in where they cut an f-string's plain text."""
    parts: list[object] = []
    for plain, group in groupby(node.values, lambda part: isinstance(part, ast.Constant)):
        run = list(group)
        parts += ["".join(map(ast.literal_eval, run))] if plain else run
    return [part for part in parts if part != ""]


def _spelt(node: object) -> str:
    if isinstance(node, list):
        return f"[{','.join(_spelt(item) for item in node if not _does_nothing(item))}]"
    if isinstance(node, ast.JoinedStr):
        return f"JoinedStr{_spelt(_text_parts(node))}"
    if not isinstance(node, ast.AST):
        return ascii(node)
    # A newer version adds fields, which are empty in code that an older one can read.
    fields = ((name, _spelt(value)) for name, value in ast.iter_fields(node) if name not in UNTOLD)
    told = sorted(f"{name}={text}" for name, text in fields if text not in ("None", "[]"))
    return f"{type(node).__name__}({','.join(told)})"


def tree_hash(tree: ast.Module) -> str:
    return hashlib.sha256(_spelt(tree).encode()).hexdigest()[:16]


def parsed(source: bytes) -> ast.Module:
    """A file that does not parse stands as one long constant. Its import will give the error."""
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError):
        return as_constant(source)


def as_constant(content: bytes) -> ast.Module:
    return ast.Module([ast.Return(ast.Constant(content.replace(b"\r\n", b"\n")))], [])


def file_hash(name: str, content: bytes) -> str:
    """Of a module, or of a file that one reads. The line endings of text do not count."""
    if len(content) > MAX_TEXT_BYTES:
        return hashlib.sha256(content).hexdigest()[:16]
    return tree_hash(parsed(content) if name.endswith(".py") else as_constant(content))


def stored_hash(path: Path) -> str:
    """As `file_hash`, without holding a large file in memory."""
    with path.open("rb") as file:
        if path.stat().st_size > MAX_TEXT_BYTES:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
        return file_hash(path.name, file.read())
