"""A robot's commands, from its recorded actions: each column's kind, and the video's delay."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
from pydantic import Field, NonNegativeInt, field_validator

from worldloom.data.sources.actions.columns import ActionColumns, Base
from worldloom.data.sources.actions.kinds import (
    MOVES,
    ROTATIONS,
    Kind,
    commands_from,
    delayed,
    listed,
    still,
)
from worldloom.data.store.sequences import SequenceStore
from worldloom.evaluation.fdce.motion import flow_summary
from worldloom.evaluation.probes import LinearProbe
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.params import Name, Section
from worldloom.pipeline.progress import progress

MAX_DELAY = 8  # steps
FLOW_VIDEOS, FLOW_FRAMES = 32, 512  # at most, on which commands are set against the video
# Another reading of the actions must explain this much more of the flow, and twice as much.
CLEAR_GAIN = 0.1
ROWS_PER_COLUMN = 20  # with fewer, any reading would fit


class ActionsConfig(Section):
    source: Name | None
    kind: Base
    columns: dict[Kind, list[NonNegativeInt]] = Field(default_factory=dict)
    check: bool = True
    delay: NonNegativeInt | Literal["auto"] = 0  # steps from a command to its motion
    wrist_cameras: list[Name] | None = None  # the sources that are; None tells from their videos

    @field_validator("columns")
    @classmethod
    def _one_kind_each(cls, columns: dict[str, list[int]]) -> dict[str, list[int]]:
        named = [column for own in columns.values() for column in own]
        if twice := [column for column in named if named.count(column) > 1]:
            raise ValueError(f"names column {twice[0]} twice")
        for kind, own in columns.items():
            if len(own) % (size := ROTATIONS.get(kind, 1)):
                raise ValueError(f"each {kind} takes {size} columns, and {own} has {len(own)}")
        return columns


def _actions(store: SequenceStore, name: str) -> np.ndarray:
    """(T, A), at the recorded rate."""
    return store.sequence(name, "all_actions" if store.has(name, "all_actions") else "actions")[:]


def column_kinds(source: str, store: SequenceStore, config: ActionsConfig) -> tuple[str, ...]:
    """The kind of each column of a source's actions. Values that do not fit it are refused."""
    names = {tuple(row.get("action_names") or ()) for row in store.records}
    episodes = [_actions(store, name) for name in store.names()]
    found = ActionColumns(
        episodes, names.pop() if len(names) == 1 else (), config.kind, config.columns
    )
    if found.doubts and config.check:
        raise WorldloomError(f"source {source}: of its actions, {found.advice()}")
    if found.undecided and config.check:
        _require_video_agrees(source, store, found.kinds, found.undecided, config)
    print(f"The actions of {source} are read as {listed(found.kinds)}.")
    return found.kinds


def recorded_commands(
    store: SequenceStore, record: Mapping[str, Any], kinds: Sequence[str]
) -> np.ndarray:
    """(T - 1, A): what is commanded from each of an episode's stored frames to the next."""
    name = record["name"]
    actions = _actions(store, name)
    if store.has(name, "all_moves"):  # a repeated frame repeats its target, but not its move
        moves = store.sequence(name, "all_moves")[:]
        actions = np.where([kind in MOVES for kind in kinds], moves, actions)
    try:
        return commands_from(actions, kinds, record.get("stride", 1))
    except WorldloomError as error:
        raise WorldloomError(f"episode {name}: {error}") from None


def explained_flow(commands: list[np.ndarray], flows: list[np.ndarray], delay: int = 0) -> float:
    """The R² with which episodes' commands (T, A) give their flow (T, D), linearly."""
    inputs = np.concatenate([delayed(own, delay) for own in commands])
    inputs, targets = inputs / (np.concatenate(commands).std(0) + 1e-8), np.concatenate(flows)
    probe = LinearProbe(inputs.shape[1], targets.shape[1])
    probe.add(inputs, targets)
    return 1 - np.square(probe.predict(inputs) - targets).mean() / (targets.var(0).mean() + 1e-12)


def best_delay(commands: list[np.ndarray], flows: list[np.ndarray]) -> int:
    return max(range(MAX_DELAY + 1), key=partial(explained_flow, commands, flows))


def _some(store: SequenceStore) -> list[dict[str, Any]]:
    return [row for row in store.records if row["split"] == "train"][:FLOW_VIDEOS]


def _flows(store: SequenceStore) -> list[np.ndarray]:
    return [
        flow_summary(store.sequence(row["name"], "frames")[:FLOW_FRAMES])
        for row in progress(_some(store), "setting actions against the video", "video")
    ]


def _changes(store: SequenceStore, kinds: Sequence[str]) -> list[np.ndarray]:
    """Commands for `_flows`. A state's value shows in no motion, and its change does."""
    commands = (recorded_commands(store, row, kinds)[: FLOW_FRAMES - 1] for row in _some(store))
    return [own - still(delayed(own, 1, kinds), kinds) for own in commands]


def _require_video_agrees(
    source: str,
    store: SequenceStore,
    kinds: Sequence[str],
    columns: list[int],
    config: ActionsConfig,
) -> None:
    """Smooth values about 0 may be targets or moves, and only the video tells which."""
    swapped = {"position": "relative", "relative": "position"}
    other = [swapped[kind] if column in columns else kind for column, kind in enumerate(kinds)]
    readings = [_changes(store, own) for own in (kinds, other)]
    if sum(map(len, readings[0])) < ROWS_PER_COLUMN * len(kinds):
        return
    flows = _flows(store)
    as_read, otherwise = (explained_flow(commands, flows) for commands in readings)
    if otherwise > max(2 * as_read, as_read + CLEAR_GAIN):
        base = "relative" if config.kind == "absolute" else "absolute"
        raise WorldloomError(
            f"source {source}: its actions explain {otherwise:.0%} of the video's motion as "
            f"{base} ones, and {as_read:.0%} as {config.kind} ones. Under cdlam.actions, write "
            f"`kind: {base}`. To take them as {config.kind} all the same, write `check: false`."
        )


def command_delay(store: SequenceStore, config: ActionsConfig, kinds: Sequence[str]) -> int:
    if config.delay != "auto":
        return config.delay
    delay = best_delay(_changes(store, kinds), _flows(store))
    print(f"The video follows the commands by {delay} step(s).")
    return delay
