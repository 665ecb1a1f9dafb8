"""Walking a user's folder through its links, which DVC does not follow."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from worldloom.pipeline.errors import printable


def _unlisted(error: OSError) -> None:
    """A folder that may not be read would lose its files in silence."""
    if isinstance(error, PermissionError) and Path(error.filename).name != "lost+found":
        raise error


def walk(source: Path) -> Iterator[tuple[Path, list[str], list[str]]]:
    """As `os.walk`, sorted, without hidden names. A folder comes once, however many links name it.

    A link to a folder inside the source or around it is passed over.
    """
    root = source.resolve()
    visited = {root}

    def is_new(folder: Path) -> bool:
        target = folder.resolve()
        leads_back = target.is_relative_to(root) or root.is_relative_to(target)
        hidden = leads_back and any(part[0] == "." for part in target.parts[len(root.parts) :])
        if target in visited or (folder.is_symlink() and leads_back and not hidden):
            return False
        visited.add(target)
        return True

    for name, subfolders, files in os.walk(source, onerror=_unlisted, followlinks=True):
        folder = Path(name)
        subfolders[:] = [s for s in sorted(subfolders) if s[0] != "." and is_new(folder / s)]
        yield folder, subfolders, sorted(file for file in files if file[0] != ".")


def file_states(source: Path) -> list[tuple[str, int, int]]:
    """The name, size and time of change of a file, or of each in a folder."""
    paths = [source] if source.is_file() else [f / n for f, _, names in walk(source) for n in names]
    states = []
    for path in paths:
        with suppress(OSError):  # a broken link
            found = path.stat()
            states.append((str(path), found.st_size, found.st_mtime_ns))
    return states


def short_hash(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def _passed_over(source: Path) -> list[tuple[str, int, int]]:
    """Within the project, DVC ignores what .dvcignore names, and any other DVC repository."""
    from worldloom.pipeline.dvc_internals import files_seen

    seen = files_seen(source)
    return [state for state in file_states(source) if os.path.abspath(state[0]) not in seen]


def unseen_hashes(source: Path) -> dict[str, str]:
    """Of the states of the files that the readers find in a source, and DVC does not."""
    hashes = {}
    for folder, subfolders, _ in walk(source):
        for link in [folder / name for name in subfolders if (folder / name).is_symlink()]:
            subfolders.remove(link.name)
            hashes[f"{link.as_posix()} (linked folder)"] = short_hash(
                [link.resolve(), file_states(link)]
            )
    inside = source.is_dir() and Path(os.path.abspath(source)).is_relative_to(Path.cwd())
    if inside and (states := _passed_over(source)):
        hashes[f"{source.as_posix()} (files that DVC ignores)"] = short_hash(states)
    return {printable(name): hash for name, hash in hashes.items()}
