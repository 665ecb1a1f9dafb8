"""`--cache`: a reference's masks and tracks, kept between calls."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from worldloom.cli.scoring.episodes import Episode
from worldloom.cli.scoring.given_masks import GivenMasks
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.imports import module_hashes
from worldloom.sources.arrays import read_npz

Record = TypeVar("Record")
# All that makes what is kept is imported by this module.
MAKER = "worldloom.cli.scoring.passes"


class ReferenceCache:
    """Lists of dataclasses, under a hash of all that they depend on. No `folder` keeps nothing."""

    def __init__(self, folder: Path | None, sam: str | None, tracker: str | None) -> None:
        self.folder = folder
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
            code = module_hashes([MAKER, *([tracker.partition(":")[0]] if tracker else [])])
            self.method = json.dumps([sam, tracker, code], sort_keys=True)

    def key(self, episode: Episode, given: GivenMasks) -> str:
        if not self.folder:
            return ""
        video = episode.reference
        clips = (video.checksum(), video.crop, video.size, video.times, episode.clip_length)
        digest = hashlib.sha256(f"{self.method} {clips} {episode.context}".encode())
        for start in episode.starts:
            mask = given.of(episode, start)
            digest.update(b"automatic" if mask is None else np.packbits(mask).tobytes())
        return digest.hexdigest()[:32]

    def read(self, key: str, part: str, kind: type[Record], count: int) -> list[Record] | None:
        """None if it is not there, or is damaged."""
        names = [field.name for field in fields(kind)]  # type: ignore[arg-type]
        if self.folder:
            with suppress(WorldloomError, OSError, KeyError):
                keys = [f"{index}/{name}" for index in range(count) for name in names]
                arrays = read_npz(self.folder / f"{key}-{part}.npz", keys)
                rows = ([arrays[f"{index}/{name}"] for name in names] for index in range(count))
                return [kind(*(a if a.ndim else a.item() for a in row)) for row in rows]
        return None

    def write(self, key: str, part: str, records: Sequence[Any]) -> None:
        if self.folder:
            arrays = {
                f"{index}/{name}": value
                for index, record in enumerate(records)
                for name, value in vars(record).items()
            }
            np.savez(self.folder / f"{key}-{part}.npz", **arrays)
