"""Slots made from a data set's annotations. They see no pixels, and are the encoders' ceiling."""

from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from worldloom.data.programs.scene import ATTRIBUTES, SHAPES
from worldloom.data.store.episodes import Frames
from worldloom.data.store.sequences import SequenceStore, write_sequences
from worldloom.encoders.base import Fitting, SavedEncoder
from worldloom.encoders.config import AnnotatedConfig, AnnotatedSettings
from worldloom.encoders.geometry import CENTRE, EXTENT, GEOMETRY, ORIENTATION, PRESENCE
from worldloom.pipeline.errors import WorldloomError

SQUARE_HARMONIC = -0.14  # the mean of cos 4a over an upright square
NO_ANNOTATIONS = "It needs annotation_ files for training, validation and test videos."


class AnnotatedSlots(SavedEncoder):
    """It stands in an encoder's place, and holds only the settings."""

    model_name = "annotated_slots"
    config_type = AnnotatedConfig
    has_geometry = True
    has_masks = False

    def __init__(self, config: AnnotatedConfig) -> None:
        super().__init__()
        self.config: AnnotatedConfig = config

    def encode(self, frames: Frames) -> NoReturn:
        raise WorldloomError("these slots are made from annotations, and not from frames")


def new_annotated_slots(settings: AnnotatedSettings, job: Fitting) -> AnnotatedSlots:
    return AnnotatedSlots(settings.annotations)


def _view(annotations: SequenceStore) -> dict[str, Any]:
    """The square that holds the training objects in view, and their radius as a share of it."""
    names = annotations.names("train")
    low = np.full(2, np.inf)
    high = np.full(2, -np.inf)
    contacts = []
    columns = (annotations.read_many(names, key) for key in ("states", "collisions"))
    for states, collisions in zip(*columns, strict=True):
        seen = states[states[..., 5] > 0, :2]
        low = np.minimum(low, seen.min(0, initial=np.inf))
        high = np.maximum(high, seen.max(0, initial=-np.inf))
        frame, first, second = np.nonzero(collisions)
        contacts += np.linalg.norm(
            states[frame, first, :2] - states[frame, second, :2], axis=1
        ).tolist()
    side = float((high - low).max())
    radius = float(np.median(contacts)) / 2 / side if contacts else 0.05
    return {"corner": low.tolist(), "side": side, "radius": radius}


def annotated_slots(
    states: np.ndarray, attributes: np.ndarray, view: dict[str, Any], count: int
) -> np.ndarray:
    """(T, count, D) from one video's annotation. Object k has slot k; its appearance is one-hot."""
    codes = [np.eye(len(values))[attributes[:, i]] for i, values in enumerate(ATTRIBUTES.values())]
    appearance = np.concatenate(codes, 1)
    slots = np.zeros((*states.shape[:2], GEOMETRY + appearance.shape[1]), np.float32)
    slots[..., PRESENCE] = 1
    slots[..., CENTRE] = (states[..., :2] - view["corner"]) / view["side"]
    slots[..., EXTENT] = view["radius"]
    is_cube = attributes[:, list(ATTRIBUTES).index("shape")] == SHAPES.index("cube")
    turn = SQUARE_HARMONIC * is_cube * np.exp(4j * states[..., 2])
    slots[..., ORIENTATION][..., 2:] = np.stack([turn.real, turn.imag], -1)
    slots[..., GEOMETRY:] = appearance
    slots[states[..., 5] == 0] = 0
    return np.pad(slots, ((0, 0), (0, count - slots.shape[1]), (0, 0)))


def write_annotated_slots(annotations: SequenceStore, config: AnnotatedConfig, out: Path) -> None:
    """Without annotations the store is empty, and its details say why."""
    with write_sequences(out, "slots") as writer:
        writer.details["geometry"] = True
        if not all(annotations.names(split) for split in ("train", "validation", "test")):
            writer.details["unusable"] = NO_ANNOTATIONS
            return
        view = writer.details["view"] = _view(annotations)
        columns = (annotations.read_many(annotations.names(), k) for k in ("states", "attributes"))
        for record, states, attributes in zip(annotations.records, *columns, strict=True):
            if len(attributes) >= config.num_slots:
                raise WorldloomError(
                    f"{record['name']}: has {len(attributes)} objects, so annotations.num_slots "
                    f"must be at least {len(attributes) + 1}"
                )
            slots = annotated_slots(states, attributes, view, config.num_slots)
            writer.add({key: record[key] for key in ("name", "split")}, slots=slots)
