"""Whether a recorded run had the code that a comparison asks for, by its fingerprints."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from worldloom.cli.comparison.cache import Cache, Hashes
from worldloom.cli.comparison.graph import is_within
from worldloom.pipeline.graph import CODE


def is_fingerprint(path: str) -> bool:
    return is_within(path, CODE.as_posix())


def listed(cache: Cache, deps: Iterable[tuple[str, str]]) -> Hashes | None:
    """The files of code in these fingerprints, given by path and hash; None if one is uncached."""
    files: Hashes = {}
    for path, hash in deps:
        inside = cache.files_in(path, hash)
        listings = [cache.read(own) for own in (inside or {}).values()]
        if inside is None or None in listings:
            return None
        lines = (line for listing in listings for line in (listing or b"").decode().splitlines())
        files |= {name: own for own, _, name in (line.partition(" ") for line in lines)}
    return files


@dataclass(frozen=True)
class WantedCode:
    """Each file must be as it is `in_revision`, or where that gives None as it is `locked`.

    Whole fingerprints are not compared, since those of arms also change with the params.
    """

    cache: Cache
    locked: Hashes
    in_revision: Callable[[str], str | None]

    def fits(self, path: str, hash: str, locked_hash: str | None) -> bool:
        files = listed(self.cache, [(path, hash)])
        if files is None:
            return hash == locked_hash
        return all(
            own == (self.in_revision(name) or self.locked.get(name, own))
            for name, own in files.items()
        )
