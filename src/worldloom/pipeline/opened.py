"""The files that a user's code really opens, found by Python's audit events while it runs."""

import ast
import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib.util import source_from_cache
from pathlib import Path
from types import FrameType
from typing import Any

from worldloom.pipeline import resume
from worldloom.pipeline.graph import CODE, GRAPH_ROOT
from worldloom.pipeline.imports import LIBRARY_FOLDERS, parsed

LISTINGS = ("os.listdir", "os.scandir")
EVENTS = frozenset(["open", "import", "ctypes.dlopen", "subprocess.Popen", "os.rename", *LISTINGS])
WRITING = os.O_WRONLY | os.O_RDWR
OURS = Path(__file__).parents[1], GRAPH_ROOT / "stages"
# These belong to the machine, as a library's version does.
SYSTEM = (
    *(sysconfig.get_path(name) for name in ("stdlib", "scripts")),
    *("/proc", "/sys", "/dev", "/etc", "/usr/lib", "/usr/share", "/usr/bin", "/System"),
    os.path.expanduser(os.environ.get("XDG_CACHE_HOME", "~/.cache")),
)


class Opened:
    """`read` gives each path with the top-level packages, of `modules`, that were running."""

    def __init__(self, modules: Iterable[str], outermost: FrameType) -> None:
        self._packages = {module.partition(".")[0] for module in modules}
        self._outermost = outermost
        self._project = Path.cwd()
        self._written: set[Path] = set()
        self._seen: dict[Path, set[str]] = {}
        self.listening = True

    def _is_users(self, path: Path) -> bool:
        if any(map(path.is_relative_to, OURS)):
            return False
        if LIBRARY_FOLDERS & set(path.parts):
            return bool(self._packages & set(path.parts))
        if path.is_relative_to(self._project) and not path.is_relative_to(SYSTEM[1]):
            # The stage declares the episodes that it hands to a user's class.
            within = path.relative_to(self._project)
            return not within.is_relative_to(resume.ROOT) and within.parts[:3:2] != (
                "data",
                "decoded",
            )
        return not any(map(path.is_relative_to, SYSTEM)) and "torchinductor" not in str(path)

    def _callers(self, listing: bool) -> set[str] | None:
        """The packages of the user's code on the stack, or None if there is none."""
        frame: FrameType | None = sys._getframe(2)
        packages: set[str] = set()
        while frame and frame is not self._outermost:
            package = str(frame.f_globals.get("__name__")).partition(".")[0]
            file = frame.f_code.co_filename
            if listing and not packages and package.strip("_").startswith(("importlib", "frozen")):
                return None  # an import looks through every folder on the path
            if package in self._packages or (os.path.isabs(file) and self._is_users(Path(file))):
                packages.add(package)
            frame = frame.f_back
        return packages & self._packages if packages else None

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not (event in EVENTS and self.listening):
            return
        names = arguments[1:2] if event in ("import", "os.rename") else arguments[:1]
        if event == "subprocess.Popen" and isinstance(arguments[1], list | tuple):
            names = tuple(arguments[1])
        for name in names:
            if not isinstance(name, str | bytes | os.PathLike):
                continue
            path = Path(os.path.abspath(os.fsdecode(name)))
            if event == "os.rename" or (event == "open" and arguments[2] & WRITING):
                self._written.add(path)
                continue
            if path.parent.name == "__pycache__":
                with suppress(ValueError):
                    path = Path(source_from_cache(str(path)))
            meant = event in ("open", *LISTINGS) or os.path.isfile(path)
            if not (meant and self._is_users(path)):
                continue
            if (callers := self._callers(event in LISTINGS)) is not None:
                self._seen.setdefault(path, set()).update(callers)

    def _spelt_out(self) -> Iterator[tuple[Path, set[str]]]:
        """Files that the user's modules name in full. No event tells of one that a library in C or
        Rust opens, as safetensors, h5py and OpenCV do."""
        for name, module in list(sys.modules.items()):
            file = getattr(module, "__dict__", {}).get("__file__")
            if not (isinstance(file, str) and file.endswith(".py")):
                continue
            package, path = name.partition(".")[0], Path(file)
            if package in self._packages or path in self._seen:
                nodes = ast.walk(parsed(path.read_bytes()))
                for text in (n.value for n in nodes if isinstance(n, ast.Constant)):
                    for found in _files_named(text, path, self._project):
                        yield found, self._seen.get(path, {package})

    def read(self) -> dict[str, set[str]]:
        """From the project's folder where they are in it. What the code also writes is left out."""
        paths: dict[str, set[str]] = {}
        for path, packages in [*self._seen.items(), *self._spelt_out()]:
            holds_outputs = (self._project / CODE).is_relative_to(path)
            is_output = path in self._written or any(path == w.parent for w in self._written)
            if self._is_users(path) and not (holds_outputs or is_output):
                inside = path.is_relative_to(self._project)
                name = str(path.relative_to(self._project) if inside else path)
                paths.setdefault(name, set()).update(packages)
        return paths


def _files_named(text: object, module: Path, project: Path) -> Iterator[Path]:
    if isinstance(text, str):
        beside = module.parent / (module.stem + text if text.startswith(".") else text)
        for path in (beside, module.parent / text, project / os.path.expanduser(text)):
            if os.path.isfile(path):
                yield Path(os.path.abspath(path))


@contextmanager
def listening(modules: Iterable[str], outermost: FrameType) -> Iterator[Opened]:
    """Watch the code of a user's `modules`, and whatever it calls, below the frame `outermost`."""
    opened = Opened(modules, outermost)
    sys.addaudithook(opened.hear)  # Python cannot remove a hook
    try:
        yield opened
    finally:
        opened.listening = False
