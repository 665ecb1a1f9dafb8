"""A user's recorded play, stored as the built-in play is."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from worldloom.data.sources.frames import FrameReader, frame_count, frame_rate, timeline_of
from worldloom.data.sources.ingest import checked_against_frames
from worldloom.data.sources.layouts import read_source
from worldloom.data.sources.notes import note_each
from worldloom.data.sources.recordings import Recording, Rows
from worldloom.data.sources.splits import SplitConfig, split_recordings
from worldloom.data.sources.video import Decoder, in_blocks
from worldloom.data.store.sequences import write_sequences
from worldloom.data.worlds.games import Games, PlayConfig
from worldloom.pipeline.errors import WorldloomError, printable
from worldloom.pipeline.progress import progress

MAX_ACTIONS = 4096
# What each split of a game's episodes is for, where the game is not a known one.
USES = {"other": {"test": "train"}, "unseen": {"train": "decoder"}}


def action_numbers(rows: np.ndarray, path: Path) -> np.ndarray:
    """(T,) from a column of whole numbers (T, 1), or from one-hot rows (T, n)."""
    if rows.shape[1] > 1 and np.isin(rows, (0, 1)).all() and (rows.sum(1) == 1).all():
        return rows.argmax(1)
    if rows.shape[1] > 1 or (rows % 1).any() or rows.min() < 0 or rows.max() >= MAX_ACTIONS:
        raise WorldloomError(
            f"{path}: prm needs discrete actions: for each frame one whole number from 0 to "
            f"{MAX_ACTIONS - 1}, or a one-hot row. These are {rows.shape[1]} wide, and run from "
            f"{rows.min():g} to {rows.max():g}."
        )
    return rows[:, 0].astype(np.int64)


def _by_game(source: Path, games: Games, min_frames: int) -> dict[str, dict[str, Recording]]:
    """A recording's game is the listed one that it lies in a folder of, or the one that its data
    set names. Failing both, the source is one game."""
    found: dict[str, dict[str, Recording]] = {}
    short = []
    for name, recording in progress(read_source(source).items(), "reading", "episode", delay=2):
        frame_rate(recording)  # which refuses a damaged one
        if not recording.actions:
            raise WorldloomError(f"{recording.path}: has no actions, and prm needs them")
        if frame_count(recording) < min_frames:
            short.append(name)
            continue
        listed = [game for game in games.groups if name.lower().startswith(f"{game.lower()}/")]
        game = max(listed, key=len, default=recording.game or printable(source.resolve().name))
        found.setdefault(game, {})[name] = recording
    if not found:
        raise WorldloomError(f"{source}: no episode has prm.play.min_frames, {min_frames} frames")
    note_each(source, f"left out {{}} episode(s) under prm.play.min_frames, {min_frames}", short)
    return found


def _states(recording: Recording, states: Rows, frames: int) -> np.ndarray:
    rows = np.atleast_1d(states.read()).astype(np.float32)
    rows = timeline.placed(rows) if (timeline := timeline_of(recording)) else rows
    if not 0 <= len(rows) - frames <= states.spare or not np.isfinite(rows).all():
        raise WorldloomError(
            f"{states.path}: needs a finite state for each of {frames} frames, and has {len(rows)}"
        )
    return rows[:frames].reshape(frames, -1)


def _records(
    found: Mapping[str, Mapping[str, Recording]], games: Games, split: SplitConfig, seed: int
) -> list[dict[str, str]]:
    groups = {game: games.groups.get(game, "known") for game in found}
    if "known" not in groups.values():
        raise WorldloomError(f"prm.games.known must have one of the source's: {', '.join(found)}")
    return [
        {"name": name, "game": game, "group": group, "split": USES.get(group, {}).get(use, use)}
        for game, group in groups.items()
        for name, use in split_recordings(found[game], split, seed).items()
    ]


def write_recorded(
    source: Path, out: Path, truth: Path, games: Games, config: PlayConfig,
    split: SplitConfig, decoder: Decoder, seed: int,
) -> None:  # fmt: skip
    """Each game is split by itself. Any states go to `truth`."""
    found = _by_game(source, games, config.min_frames)
    widths: dict[str, int] = {}
    with write_sequences(out, "episodes") as writer, write_sequences(truth, "states") as states:
        writer.details.update(size=config.size, actions=0, skipped={})
        for record in progress(_records(found, games, split, seed), "decoding", "episode"):
            recording = found[record["game"]][record["name"]]
            frames = FrameReader(recording, 1, decoder)
            writer.add(record, frames=in_blocks(iter(frames), config.size, "squeeze"))
            rows = checked_against_frames(recording, frames.count, frame_rate(recording))
            assert recording.actions
            assert rows is not None
            writer.extend_last(
                {}, actions=(actions := action_numbers(rows, recording.actions.path))
            )
            writer.details["actions"] = max(writer.details["actions"], int(actions.max()) + 1)
            if recording.states:
                rows = _states(recording, recording.states, frames.count)
                if (width := widths.setdefault(record["game"], rows.shape[1])) != rows.shape[1]:
                    raise WorldloomError(
                        f"{recording.states.path}: its states are {rows.shape[1]} wide, and those "
                        f"of the game's other episodes {width}"
                    )
                states.add({"name": record["name"], "rom": None}, states=rows)
