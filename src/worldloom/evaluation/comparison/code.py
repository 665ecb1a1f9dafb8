"""Whether a recorded run had the code that a comparison asks for, by its fingerprints."""

from collections.abc import Callable
from dataclasses import dataclass

from worldloom.evaluation.comparison.cache import Cache, Hashes
from worldloom.evaluation.comparison.graph import is_within
from worldloom.pipeline.graph import CODE


def is_fingerprint(path: str) -> bool:
    return is_within(path, CODE.as_posix())


def _listing(cache: Cache, hash: str) -> Hashes | None:
    """None for a fingerprint that was never fetched, and for a folder of them."""
    content = None if hash.endswith(".dir") else cache.read(hash)
    if content is None:
        return None
    lines = (line.partition(" ") for line in content.decode().splitlines())
    return {name: own for own, _, name in lines}


def listed(cache: Cache, deps: Hashes) -> Hashes:
    """The files of code in the fingerprints among these deps."""
    found = (_listing(cache, hash) or {} for path, hash in deps.items() if is_fingerprint(path))
    return {name: own for files in found for name, own in files.items()}


@dataclass(frozen=True)
class WantedCode:
    """Each file must be as it is `in_revision`, or where that gives None as it is `locked`.

    Whole fingerprints are not compared, since those of arms also change with the params.
    """

    cache: Cache
    locked: Hashes
    in_revision: Callable[[str], str | None]

    def fits(self, hash: str, locked_hash: str | None) -> bool:
        files = _listing(self.cache, hash)
        if files is None:
            return hash == locked_hash
        return all(
            own == (self.in_revision(name) or self.locked.get(name, own))
            for name, own in files.items()
        )
