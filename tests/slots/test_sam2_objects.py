import numpy as np
import pytest
import torch
from helpers import CPU, sliding_patch, store_of

from worldloom.data.store.sequences import SequenceStore, write_sequences
from worldloom.encoders.base import Fitting
from worldloom.encoders.extraction import extract_slots
from worldloom.encoders.geometry import CENTRE, GEOMETRY, is_present
from worldloom.encoders.sam2.config import Sam2ObjectsConfig, Sam2Settings
from worldloom.encoders.sam2.encoder import Sam2Objects, fit_sam2_objects
from worldloom.evaluation.fdce.masks import overlap
from worldloom.pipeline.errors import WorldloomError
from worldloom.training.hardware import Hardware

CONFIG = Sam2ObjectsConfig(
    num_slots=4,
    sam={"image_size": 256},
    backbone={"model": "facebook/dinov2-small", "image_size": 112, "blocks": 1},
    appearance_axes=1,
    fitting_frames=2,
    discovery={"points": 12},
)


def fit(episodes, config):
    return fit_sam2_objects(Sam2Settings(sam2=config), Fitting(episodes, None, CPU, 0, None))


def test_real_models_follow_two_objects_after_saving_and_through_extraction(tmp_path):
    frames = sliding_patch(np.arange(3)[:, None] * [8, 0], size=(160, 288))
    rows, columns = np.indices(frames.shape[1:3])
    disc = np.hypot(columns - 200, rows - 110) < 22
    frames[:, disc] = (40, 90, 250)
    with write_sequences(tmp_path / "episodes", "episodes") as writer:
        writer.add({"name": "clip", "split": "train", "fps": 5}, frames=frames)
    episodes = SequenceStore(tmp_path / "episodes", "episodes")

    fitted = fit(episodes, CONFIG)
    fitted.save(tmp_path / "encoder")
    assert (tmp_path / "encoder/model.safetensors").stat().st_size < 10_000
    encoder = Sam2Objects.load(tmp_path / "encoder")
    assert encoder.fingerprint() == fitted.fingerprint()
    extract_slots(encoder, episodes, tmp_path / "slots", Hardware(device="cpu"))
    slots = SequenceStore(tmp_path / "slots", "slots").sequence("clip", "slots")[:]

    assert slots.shape == (3, 4, GEOMETRY + 1)
    assert is_present(slots[:, :2]).all()
    assert not slots[:, 2:].any()
    order = slots[0, :2, CENTRE][:, 0].argsort()
    centres = [[(40 + 8 * time, 50), (200.5, 110.5)] for time in range(3)]
    assert slots[:, order, CENTRE] * [288, 160] == pytest.approx(np.array(centres), abs=2)
    # Two objects at unit variance lie at -1 and 1.
    appearance = np.sort(slots[:, :2, GEOMETRY:][..., 0])
    assert appearance == pytest.approx(np.tile([-1, 1], (3, 1)), abs=0.25)
    outlines = encoder.segment(torch.from_numpy(slots), frames.shape[1:3])
    assert overlap(outlines == order[1], disc).min() > 0.85
    labels = encoder.labels(frames[:1])
    assert overlap(labels == labels[0, 110, 200], disc).min() > 0.85
    assert labels[0, 0, -1] == 3


def test_frames_without_objects_are_an_error_that_names_the_thresholds(tmp_path):
    blank = np.full((1, 32, 32, 3), 90, np.uint8)
    episodes = store_of(tmp_path / "episodes", "frames", {"train": [blank]})
    with pytest.raises(WorldloomError, match=r"no object.*min_contrast"):
        fit(episodes, CONFIG.model_copy(update={"fitting_frames": 1}))
