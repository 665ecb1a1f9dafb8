"""From a robot's recorded actions to the command that each step of its video shows."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from pydantic import Field, NonNegativeInt, field_validator

from worldloom.cdlam.flow_summary import flow_summary
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.params import Name, Section
from worldloom.pipeline.progress import progress
from worldloom.sources.actions.columns import ActionColumns, Base
from worldloom.sources.actions.kinds import (
    MOVES,
    ROTATIONS,
    Kind,
    commands_from,
    delayed,
    listed,
    still,
)
from worldloom.stats.linear_probe import LinearProbe
from worldloom.store.sequences import SequenceStore

MAX_DELAY = 8  # steps
DELAY_VIDEOS, DELAY_FRAMES = 32, 512  # at most, to measure it on


class ActionsConfig(Section):
    source: Name | None
    kind: Base
    columns: dict[Kind, list[NonNegativeInt]] = Field(default_factory=dict)
    check: bool = True
    delay: NonNegativeInt | Literal["auto"] = 0  # steps from a command to its motion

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


def best_delay(commands: list[np.ndarray], flows: list[np.ndarray]) -> int:
    """The delay at which episodes' commands (T, A) best explain their flow (T, D), linearly."""
    scale = np.concatenate(commands).std(0) + 1e-8
    targets = np.concatenate(flows)
    errors = []
    for delay in range(MAX_DELAY + 1):
        inputs = np.concatenate([delayed(own, delay) for own in commands]) / scale
        probe = LinearProbe(inputs.shape[1], targets.shape[1])
        probe.add(inputs, targets)
        errors.append(np.square(probe.predict(inputs) - targets).mean())
    return int(np.argmin(errors))


def command_delay(store: SequenceStore, config: ActionsConfig, kinds: Sequence[str]) -> int:
    if config.delay != "auto":
        return config.delay
    records = [row for row in store.records if row["split"] == "train"][:DELAY_VIDEOS]
    flows = [
        flow_summary(store.sequence(row["name"], "frames")[:DELAY_FRAMES])
        for row in progress(records, "measuring the delay", "video")
    ]
    commands = [recorded_commands(store, row, kinds)[: DELAY_FRAMES - 1] for row in records]
    # A state's value shows in no motion, and its change does.
    changes = [own - still(delayed(own, 1, kinds), kinds) for own in commands]
    delay = best_delay(changes, flows)
    print(f"The video follows the commands by {delay} step(s).")
    return delay
