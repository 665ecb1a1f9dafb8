"""The code that a script or module uses, and its hashes, found without running any of it.

`ast.dump` would differ between Python versions, and so make a pulled cache miss.
"""

import ast
import hashlib
import json
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec, resolve_name
from itertools import groupby
from pathlib import Path

from worldloom.pipeline.plugins import search_project_first

UNTOLD = ("ctx", "kind", "type_comment", "type_ignores")
MAX_TEXT_BYTES = 2**20

PACKAGE = "worldloom"
ASSETS = (".html", ".yaml")  # beside a module and named as it is, such a file counts as part of it
LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
# These start, check and resume a stage. No output depends on them, so no fingerprint lists them.
# Nor does it list the migrations, which leave what today's code stores as it is.
PLUMBING = re.compile(r"worldloom\.(pipeline(?!\.(arms|links)\b)|data\.store\.migrations)")

Hashes = dict[str, str]  # by a file's path from the folder that it is imported from
Summary = tuple[str, list[str]]  # a module's hash, and what it imports

_recalled: dict[str, Summary] = {}
_used: dict[str, Summary] = {}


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


@dataclass(frozen=True)
class _Module:
    hashes: Hashes
    imports: list[str]


@cache
def _roots(package: str) -> list[Path]:
    """The folders from which this top-level name is imported."""
    spec = None
    if package not in sys.stdlib_module_names:
        with suppress(ValueError):  # `__main__` has none
            spec = find_spec(package)
    if spec is None:
        return []
    return [Path(found).parent for found in spec.submodule_search_locations or [spec.origin or ""]]


def _imported(tree: ast.Module, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                base = resolve_name("." * node.level + (node.module or ""), package)
                yield from (base, *(f"{base}.{alias.name}" for alias in node.names))


@cache
def _own_code() -> bytes:
    return hashlib.sha256(Path(__file__).read_bytes() + Path(__file__).read_bytes()).digest()


def _summary(name: str, source: bytes) -> Summary:
    key = hashlib.sha256(b"\0".join([_own_code(), ascii(name).encode(), source])).hexdigest()
    if not (summary := _recalled.get(key)):
        tree = parsed(source)
        summary = tree_hash(tree), list(_imported(tree, ".".join(Path(name).parent.parts)))
    _used[key] = summary
    return summary


def recall_summaries(file: Path) -> None:
    """Parsing the package takes seconds, so a module's summary is kept by its exact bytes."""
    with suppress(OSError, ValueError):
        _recalled.update(json.loads(file.read_bytes()))


def save_summaries(file: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(_used))


@cache
def _read(root: Path, name: str) -> _Module:
    code, imports = _summary(name, (root / name).read_bytes())
    assets = (Path(name).with_suffix(suffix).as_posix() for suffix in ASSETS)
    hashes = {
        asset: file_hash(asset, (root / asset).read_bytes())
        for asset in assets
        if "/" in asset and (root / asset).is_file()  # so not params.yaml, for a params.py
    }
    return _Module(hashes | {name: code}, imports)


@cache
def _module(name: str) -> _Module | None:
    stem = name.replace(".", "/")
    for root in _roots(name.partition(".")[0]):
        for file in (f"{stem}/__init__.py", f"{stem}.py"):
            if (root / file).is_file():
                return _read(root, file)
    return None


def forget() -> None:
    """Read every module again, when it is next asked for."""
    _read.cache_clear()
    _module.cache_clear()


def _is_library(package: str) -> bool:
    return any(LIBRARY_FOLDERS & set(root.parts) for root in _roots(package))


def module_hashes(names: Iterable[str]) -> Hashes:
    """Of these modules and what they import, directly or not.

    Imports are followed within worldloom and within the packages of `names`. From a user's code
    they are also followed into any package that is not installed as a library.
    """
    pending = list(names)
    followed = {PACKAGE, *(name.partition(".")[0] for name in pending)}
    if len(followed) > 1:
        search_project_first()
    seen: set[str] = set()
    hashes: Hashes = {}
    while pending:
        if (name := pending.pop()) in seen or PLUMBING.match(name):
            continue
        seen.add(name)
        # worldloom's own __init__ names the whole interface, but loads only what is asked for.
        if (parent := name.rpartition(".")[0]) not in ("", PACKAGE):
            pending.append(parent)
        if module := _module(name):
            hashes |= module.hashes
            is_users = name.partition(".")[0] != PACKAGE
            for other in module.imports:
                package = other.partition(".")[0]
                if package in followed or (is_users and not _is_library(package)):
                    pending.append(other)
    return hashes


def script_hashes(root: Path, script: str) -> Hashes:
    """Of a stage's script, and of the modules of worldloom that it uses."""
    found = _read(root, script)
    ours = (name for name in found.imports if name.partition(".")[0] == PACKAGE)
    return found.hashes | module_hashes(ours)
