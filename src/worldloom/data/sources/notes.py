"""Telling the user what a reader passed over or assumed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from worldloom.pipeline.errors import printable

NAMED = 5

_collected: ContextVar[list[str] | None] = ContextVar("notes", default=None)


def note(text: str) -> None:
    if (notes := _collected.get()) is None:
        print(printable(text))
    else:
        notes.append(printable(text))


@contextmanager
def collected_notes() -> Iterator[list[str]]:
    """Inside the block, notes join the list and are not printed."""
    notes: list[str] = []
    token = _collected.set(notes)
    try:
        yield notes
    finally:
        _collected.reset(token)


def some_of(names: Sequence[str]) -> str:
    more = f" and {len(names) - NAMED} more" if len(names) > NAMED else ""
    return ", ".join(names[:NAMED]) + more


def note_each(source: Path, what: str, names: Sequence[str]) -> None:
    """One line for all the `names`, if there are any. `{}` in `what` is their number."""
    if names:
        note(f"{source}: {what.replace('{}', str(len(names)), 1)}: {some_of(names)}")


def note_absent(source: Path, what: str, names: Sequence[str]) -> None:
    note_each(source, f"missing {{}} {what} that it lists", names)


def note_passed_over(source: Path, files: Iterable[Path]) -> None:
    """A line for each kind of file."""
    kinds = defaultdict(list)
    for path in files:
        kinds[path.suffix.lower() or "unsuffixed"].append(path.relative_to(source).as_posix())
    for kind, names in sorted(kinds.items()):
        note_each(source, f"passed over {{}} {kind} file(s)", names)
