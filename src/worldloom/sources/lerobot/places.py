"""Finding each episode's rows, and the evidence that they are not its own or not in order."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.progress import progress
from worldloom.sources.folders import find_files
from worldloom.sources.lerobot.files import (
    Broken,
    Row,
    episode_name,
    file_numbers,
    meta_rows,
    numbers,
    open_table,
    whole_number,
)
from worldloom.sources.notes import note_each

CHUNK_SIZE = 1000  # episodes to a folder in v2, unless info.json says


class Place(NamedTuple):
    path: Path
    rows: np.ndarray


@dataclass
class Episodes:
    """By episode number: its rows, its row of the metadata, and why it cannot be trusted."""

    chunk_size: int
    places: dict[int, Place] = field(default_factory=dict)
    listed: dict[int, Row] = field(default_factory=dict)
    doubts: dict[int, str] = field(default_factory=dict)
    broken: Broken = field(default_factory=dict)
    listing: list[Row] = field(default_factory=list)  # with any repeats

    def named(self, paths: Sequence[Path], number: int, prefix: str) -> list[Path]:
        """Of files that each claim an episode, those that the metadata names."""
        about = self.listed.get(number, {})
        if (chunk := about.get(f"{prefix}/chunk_index")) is not None:
            stem = f"file-{about.get(f'{prefix}/file_index') or 0:03}"
        else:
            chunk, stem = number // self.chunk_size, episode_name(number)
        return [p for p in paths if p.stem == stem and f"chunk-{chunk:03}" in p.parts[-3:]]


def out_of_order(positions: Mapping[int, Any]) -> list[int]:
    """The episodes that do not lie where their numbers put them. LeRobot only ever appends."""
    by_position = sorted(positions, key=positions.__getitem__)
    return [n for n, m in zip(sorted(positions), by_position, strict=True) if n != m]


def _claims(path: Path) -> Iterator[tuple[int, Place]]:
    rows = np.arange(open_table(path).metadata.num_rows)
    if not len(rows):
        raise WorldloomError(f"{path}: has no rows")
    owners = numbers(path, "episode_index")
    if len(named := file_numbers(path)) == 1:
        if owners is not None and (others := owners[owners != named[0]]).size:
            raise WorldloomError(
                f"{path}: holds rows whose episode_index is {others[0]:g}, so it is not clear "
                "which video they belong to"
            )
        yield named[0], Place(path, rows)
    elif owners is None or not np.isfinite(owners).all():
        raise WorldloomError(f"{path}: has rows without an episode_index")
    else:
        order = np.argsort(owners, kind="stable")
        found, starts = np.unique(owners[order], return_index=True)
        for number, own in zip(found, np.split(order, starts[1:]), strict=True):
            yield int(number), Place(path, own)


def _require_in_order(place: Place, number: int) -> None:
    """A counter must rise in even steps. A clock may drift, and a coarse one may stand still."""
    for key in ("frame_index", "index", "timestamp"):
        values = numbers(place.path, key, place.rows)
        steps = np.diff([] if values is None else values)
        if values is None or not (np.abs(steps) > 0).any():
            continue
        usual = np.median(steps)
        if key == "timestamp":
            odd = (steps < 0) | ((steps == 0) & (usual > 0))
        else:
            odd = (steps != usual) | (steps <= 0)
        if odd.any():
            at = odd.argmax()
            raise WorldloomError(
                f"{place.path}: in episode {number}, {key} goes from {values[at]:g} to "
                f"{values[at + 1]:g}, so rows are missing, repeated or out of order"
            )
        return


def _list(root: Path, episodes: Episodes, claims: Mapping[int, list[Place]]) -> None:
    """Of an episode's differing entries, the one that has as many rows as its table is taken."""
    entries: dict[int, list[Row]] = defaultdict(list)
    for row in meta_rows(root, "episodes", episodes.broken):
        if isinstance(number := row.get("episode_index"), int) and row not in entries[number]:
            entries[number].append(row)
            episodes.listing.append(row)
    repeated = []
    for number, rows in entries.items():
        lengths = [len(place.rows) for place in claims.get(number, ())]
        fitting = rows if len(rows) == 1 else [r for r in rows if r.get("length") in lengths]
        episodes.listed[number] = (fitting or rows)[0]
        if len(fitting) != 1:
            episodes.doubts[number] = (
                f"{root / 'meta'}: lists episode {number} {len(rows)} times, with different details"
            )
        elif len(rows) > 1:
            repeated.append(episode_name(number))
    note_each(root, "lists {} episode(s) twice, and the entry that fits the rows is used", repeated)


def find_episodes(root: Path, info: Row) -> Episodes:
    size = whole_number(info.get("chunks_size"))
    episodes = Episodes(size if isinstance(size, int) and size > 0 else CHUNK_SIZE)
    claims: dict[int, list[Place]] = defaultdict(list)
    disorder = {}
    for path in progress(
        find_files(root / "data", (".parquet",)), "reading tables", "file", delay=2
    ):
        try:
            for number, place in _claims(path):
                claims[number].append(place)
                try:
                    _require_in_order(place, number)
                except WorldloomError as error:
                    disorder[path, number] = str(error)
        except WorldloomError as error:
            episodes.broken[path] = str(error)
    _list(root, episodes, claims)
    unused = []
    for number, places in sorted(claims.items()):
        paths = [place.path for place in places]
        named = episodes.named(paths, number, "data") if len(paths) > 1 else paths
        episodes.places[number] = place = places[paths.index((named or paths)[0])]
        if len(named) != 1:
            episodes.doubts[number] = f"{paths[0]} and {paths[1]}: both hold episode {number}"
        elif (place.path, number) in disorder:
            episodes.doubts[number] = disorder[place.path, number]
        unused += [f"{number} in {p.relative_to(root)}" for p in paths if named and p not in named]
    note_each(root, "passed over {} more table(s) of episodes that it has elsewhere", unused)
    positions = {n: (file_numbers(p.path), p.rows[0]) for n, p in episodes.places.items()}
    for number in out_of_order(positions):
        episodes.doubts.setdefault(
            number,
            f"{episodes.places[number].path}: episode {number} is out of order among the others, "
            "so it may have been given another's number",
        )
    return episodes
