"""Fitting the reasoner's probes to training annotations, and its parser to training programs."""

import numpy as np
import pandas as pd

from worldloom.cjepa import probe_inputs as inputs
from worldloom.cjepa.alignment import fit_camera, followed_objects
from worldloom.cjepa.reasoner import ProgramReasoner, SavedReasonerConfig
from worldloom.cjepa.reasoner_config import ProgramsConfig
from worldloom.cjepa.train_parser import train_parser
from worldloom.pipeline.progress import progress
from worldloom.slots.geometry import is_present, typical_step
from worldloom.store.sequences import SequenceStore
from worldloom.training.loop import Run
from worldloom.training.sampling import Rows

CAMERA_VIDEOS = 100

Table = tuple[np.ndarray, np.ndarray]  # a probe's inputs and targets


class NothingToLearnError(Exception):
    """The data rule the reasoner out. The message says why."""


def _examples(
    slots: np.ndarray, truth: list[np.ndarray], camera: np.ndarray, step: float, speed: float
) -> list[Table]:
    """One video's rows for the attribute, state and collision probes."""
    states, collisions, attributes = truth
    followed = followed_objects(slots, states, camera)
    matched = followed >= 0
    objects = inputs.attribute_inputs(slots[matched]), attributes[followed[matched]]

    where = np.nonzero(is_present(slots))
    own = states[where[0], followed[where]]
    flags = np.c_[own[:, 5] > 0, np.linalg.norm(own[:, 3:5], axis=1) > speed]
    tracks = inputs.state_inputs(slots, where, step), flags & matched[where][:, None]

    frame, first, second = pairs = inputs.near_pairs(slots, step)
    collide = collisions[frame, followed[frame, first], followed[frame, second]]
    collide &= matched[frame, first] & matched[frame, second]
    found = objects, tracks, (inputs.pair_inputs(slots, pairs, step), collide)
    return [(rows.astype(np.float32), targets.astype(np.float32)) for rows, targets in found]


def _probe_tables(
    slots: SequenceStore, annotations: SequenceStore, config: ProgramsConfig
) -> tuple[list[list[Table]], float]:
    """The training and the validation tables, and the step that their lengths are in."""
    splits = {
        split: [n for n in annotations.names(split) if slots.has(n, "slots")][: config.videos]
        for split in ("train", "validation")
    }
    if not all(splits.values()):
        raise NothingToLearnError("Its probes need annotation_ files for the training videos.")
    first = splits["train"][:CAMERA_VIDEOS]
    videos = slots.read_many(first, "slots"), annotations.read_many(first, "states")
    camera = fit_camera(list(zip(*videos, strict=True)))
    if camera is None:
        raise NothingToLearnError("The slots follow too few of the training videos' objects.")
    step = typical_step(slots.read_many(splits["train"], "slots"))

    tables = []
    for split, names in splits.items():
        keys = "states", "collisions", "attributes"
        columns = slots.read_many(names, "slots"), *(annotations.read_many(names, k) for k in keys)
        rows = progress(zip(*columns, strict=True), f"aligning {split} slots", "video", len(names))
        found = [
            _examples(video, truth, camera, step, config.moving_speed) for video, *truth in rows
        ]
        joined = [
            (np.concatenate([r for r, _ in probe]), np.concatenate([t for _, t in probe]))
            for probe in zip(*found, strict=True)
        ]
        if not all(len(rows) for rows, _ in joined):
            raise NothingToLearnError(f"The slots follow too few of the {split} videos' objects.")
        tables.append(joined)
    return tables, step


def train_reasoner(
    slots: SequenceStore,
    annotations: SequenceStore,
    questions: pd.DataFrame,
    config: ProgramsConfig,
    run: Run,
) -> ProgramReasoner:
    """A reasoner with no predictor. It reads no annotation or program of a test video."""
    if not slots.details.get("geometry"):
        raise NothingToLearnError("Its probes need slots with geometry.")
    if not (questions.program[questions.split == "train"] != "").any():
        raise NothingToLearnError("Its parser needs training questions with programs.")
    tables, step = _probe_tables(slots, annotations, config)
    parser = train_parser(questions, config.parser, run)
    saved = SavedReasonerConfig(
        slot_dim=slots.sequence(slots.names()[0], "slots").shape[2],
        probe_width=config.probes.width,
        horizon=config.horizon,
        diverting_chance=config.diverting_chance,
        parser=parser.config,
        predictor=None,
    )
    reasoner = ProgramReasoner(saved)
    reasoner.parser, probes = parser, reasoner.probes
    probes.step.fill_(step)
    each = probes.attributes, probes.states, probes.collisions
    for probe, (rows, _) in zip(each, tables[0], strict=True):
        probe.normaliser.fit([rows])
    run.train(probes, (Rows(*split) for split in tables), config.probes.train, "probes")
    return reasoner.eval()
