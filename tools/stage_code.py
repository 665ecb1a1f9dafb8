"""The code that each stage imports. Run as a script, it writes that into dvc.yaml's `deps`.

DVC does not follow imports, so a stage must list every module whose edit should rerun it.
"""

import ast
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

from ruamel.yaml import YAML

ROOT = Path(__file__).parents[1]
# Files that a module reads, and that change its output as its code does.
ASSETS = {
    "src/worldloom/report/page.py": ["src/worldloom/report/page.html"],
    "src/worldloom/recipes/papers.py": ["src/worldloom/recipes/papers.yaml"],
}
STAGE = re.compile(
    r"(?P<head>cmd: [^\n]*?(?P<script>stages/\S+\.py).*?\n(?P<indent> +)deps: )(?P<deps>\[.*?\])\n",
    re.DOTALL,
)


def _imported_names(path: Path) -> Iterator[str]:
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (str(node.module), *(f"{node.module}.{alias.name}" for alias in node.names))


def code_of(script: str) -> list[str]:
    """The script, then every module of the package that it imports, directly or not.

    The `__init__.py` files on the way hold no code that a stage runs, and are left out.
    """
    found, pending = set(), [script]
    while pending:
        for name in _imported_names(ROOT / pending.pop()):
            module = f"src/{name.replace('.', '/')}.py"
            if module not in found and (ROOT / module).is_file():
                found.add(module)
                pending.append(module)
    return [script, *sorted(found.union(*(ASSETS.get(module, ()) for module in found)))]


def with_code_deps(graph: str) -> str:
    """The text of dvc.yaml, with each stage's code deps brought up to date."""

    def rewrite(stage: re.Match[str]) -> str:
        listed = YAML(typ="safe").load(stage["deps"])
        data = [dep for dep in listed if not dep.startswith(("src/", "stages/"))]
        groups = [f'"{dep}"' if "$" in dep else dep for dep in data], code_of(stage["script"])
        indent = stage["indent"] + "  "
        lines = [
            textwrap.fill(
                ", ".join(group) + ",", 120, initial_indent=indent, subsequent_indent=indent,
                break_on_hyphens=False, break_long_words=False,
            )
            for group in groups
            if group
        ]  # fmt: skip
        return stage["head"] + "[\n" + "\n".join(lines).rstrip(",") + "]\n"

    return STAGE.sub(rewrite, graph)


if __name__ == "__main__":
    path = ROOT / "dvc.yaml"
    path.write_text(with_code_deps(path.read_text(encoding="utf-8")), encoding="utf-8")
