"""The kinds of column, and how each becomes a command, is scaled and stands still."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Annotated

import numpy as np
from pydantic import AfterValidator
from scipy.spatial.transform import Rotation

from worldloom.pipeline.errors import WorldloomError

# Of targets, the command is the change. `angle_<n>` is one too, in units of which n make a turn.
TARGETS = ("position", "angle", "degrees", "quaternion", "quaternion_wxyz", "rotation_vector")
MOVES = ("relative", "relative_angle", "relative_quaternion")
STATES = ("state", "state_change")
# The columns that one rotation takes.
ROTATIONS = {"quaternion": 4, "quaternion_wxyz": 4, "relative_quaternion": 4, "rotation_vector": 3}


def period(kind: str) -> float | None:
    """A whole turn, if the kind is an angle's."""
    if match := re.fullmatch(r"angle_([1-9]\d*)", kind):
        return float(match[1])
    return {"angle": math.tau, "degrees": 360.0}.get(kind)


def is_target(kind: str) -> bool:
    return kind not in (*MOVES, *STATES)


def _known(kind: str) -> str:
    if kind not in (*TARGETS, *MOVES, *STATES) and not period(kind):
        known = ", ".join((*TARGETS, "angle_<units in a turn>", *MOVES, *STATES))
        raise ValueError(f"{kind} is no kind of action. The kinds are {known}")
    return kind


Kind = Annotated[str, AfterValidator(_known)]


def groups(kinds: Sequence[str]) -> list[tuple[str, list[int]]]:
    """Each column with its kind, but the columns of one rotation together."""
    found = []
    for kind in dict.fromkeys(kinds):
        columns = [column for column, own in enumerate(kinds) if own == kind]
        size = ROTATIONS.get(kind, 1)
        found += [(kind, columns[at : at + size]) for at in range(0, len(columns), size)]
    return sorted(found, key=lambda group: group[1])


def by_kind(kinds: Mapping[int, str]) -> dict[str, list[int]]:
    """Each kind's columns, as `cdlam.actions.columns` has them."""
    found: dict[str, list[int]] = {}
    for column, kind in sorted(kinds.items()):
        found.setdefault(kind, []).append(column)
    return found


def listed(kinds: Sequence[str] | Mapping[int, str]) -> str:
    """Columns' kinds, as they are written in params.yaml."""
    found = by_kind(kinds if isinstance(kinds, Mapping) else dict(enumerate(kinds)))
    return f"{{{', '.join(f'{kind}: {columns}' for kind, columns in found.items())}}}"


def wrapped(angles: np.ndarray, turn: float) -> np.ndarray:
    """The same angles, within half a turn of 0."""
    return angles - turn * np.round(angles / turn)


def turns(kind: str, values: np.ndarray) -> np.ndarray:
    """The rotation vectors (n, 3), in radians and fixed axes, from values[:, 0] to values[:, 1].

    `values` is (n, 2, 3 or 4). Neither a quaternion's sign nor a vector's wrap changes them.
    """
    if not len(values):
        return np.zeros((0, 3))
    values = np.roll(values.astype(float), -(kind == "quaternion_wxyz"), 2)
    read = Rotation.from_rotvec if kind == "rotation_vector" else Rotation.from_quat
    return (read(values[:, 1]) * read(values[:, 0]).inv()).as_rotvec()


def _in_columns(vectors: np.ndarray, width: int, w_first: bool) -> np.ndarray:
    """A rotation vector takes the places of a quaternion's x, y and z, and w's is 0."""
    return np.roll(np.pad(vectors, ((0, 0), (0, width - 3))), int(w_first), 1)


def _changes(kind: str, values: np.ndarray) -> np.ndarray:
    if kind in ROTATIONS:
        vectors = turns(kind, np.stack([values[:-1], values[1:]], 1))
        return _in_columns(vectors, values.shape[1], kind == "quaternion_wxyz")
    steps = np.diff(values, axis=0)
    return wrapped(steps, turn) if (turn := period(kind)) else steps


def _moves(kind: str, values: np.ndarray) -> np.ndarray:
    if kind == "relative_quaternion":  # a small turn's w is its largest value
        w_first = bool(np.abs(values[:, 0]).mean() > np.abs(values[:, 3]).mean())
        turning = values.any(1, keepdims=True)  # a row of zeros is no move
        xyzw = np.where(turning, np.roll(values, -w_first, 1), [0, 0, 0, 1])
        vectors = Rotation.from_quat(xyzw).as_rotvec()
        return _in_columns(vectors, 4, w_first)
    return wrapped(values, math.tau) if kind == "relative_angle" else values


def _is_state(kinds: Sequence[str]) -> np.ndarray:
    return np.array([kind == "state" for kind in kinds])


def joined(commands: np.ndarray, kinds: Sequence[str], stride: int) -> np.ndarray:
    """Every `stride` commands (T, A) as one: moves add up, and a state's last value holds."""
    starts = np.arange(0, len(commands), stride)
    last = commands[np.minimum(starts + stride, len(commands)) - 1]
    return np.where(_is_state(kinds), last, np.add.reduceat(commands, starts))


def commands_from(actions: np.ndarray, kinds: Sequence[str], stride: int = 1) -> np.ndarray:
    """What recorded actions (T, A) command from every `stride`-th frame to the next such."""
    actions = np.asarray(actions, np.float32)
    steps = (len(actions) - 1) // stride
    commands = np.empty((steps, len(kinds)), np.float32)
    for kind, columns in groups(kinds):
        values = actions[:, columns]
        if kind.startswith("quaternion") and not (whole := values.any(1)).all():
            raise WorldloomError(
                f"the quaternion in columns {columns} is 0 in row {whole.argmin()}"
            )
        if is_target(kind) or kind == "state_change":
            commands[:, columns] = _changes(kind, values[::stride])
        else:
            commands[:, columns] = joined(_moves(kind, values), [kind], stride)[:steps]
    return commands


def still(commands: np.ndarray, kinds: Sequence[str]) -> np.ndarray:
    """The commands (..., A) that change nothing after these: no move, and each state as it is."""
    return np.where(_is_state(kinds), commands, 0)


def scaled(commands: np.ndarray, kinds: Sequence[str], scale: float) -> np.ndarray:
    """Moves go `scale` times as far. A gripper opens and closes as it did."""
    return np.where([kind in STATES for kind in kinds], commands, scale * commands)


def delayed(commands: np.ndarray, steps: int, kinds: Sequence[str] = ("relative",)) -> np.ndarray:
    """Commands (T, A), so many steps later, or earlier if negative. In the gap they are still."""
    rows = np.arange(len(commands)) - steps
    found = commands[rows.clip(0, len(commands) - 1)]
    is_gap = (rows < 0) | (rows >= len(commands))
    return np.where(is_gap[:, None], still(found, kinds), found)
