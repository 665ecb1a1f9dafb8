"""Latents that no stage trains: the controls, a checkpoint, a user's class and a table."""

import numpy as np
import pandas as pd
import pytest
from helpers import CPU, sliding_patch

from worldloom.cdlam.lam import Lam, SavedLamConfig
from worldloom.extensions.fixed_lams.config import (
    CheckpointConfig,
    FeaturesConfig,
    FlowConfig,
    OwnLamConfig,
    TableConfig,
)
from worldloom.extensions.fixed_lams.controls import Features, Flow
from worldloom.extensions.fixed_lams.elsewhere import OwnLam, StoredLam
from worldloom.extensions.fixed_lams.table import Table
from worldloom.pipeline.errors import WorldloomError

STEPS = np.random.default_rng(0).normal(size=(40, 2))
FRAMES = sliding_patch(20 + 2 * (STEPS.cumsum(0) - STEPS))
RECORD = {"source": "robot", "name": "a/1", "stride": 2}
KEPT = FRAMES[[0, 1, 1, 2]]  # whose stillest step is the second
ROWS = np.arange(14.0).reshape(7, 2)


@pytest.mark.parametrize(
    ("kind", "config", "least"), [(Flow, FlowConfig, 0.8), (Features, FeaturesConfig, 0.4)]
)
def test_a_control_shows_the_motion_and_gives_a_still_pair_nothing(tmp_path, kind, config, least):
    kind(config(system="", latent_dim=8), CPU).fit([FRAMES], tmp_path)
    control = kind(config(system="", latent_dim=8), CPU)
    control.restore(tmp_path)
    latents = control.latents(RECORD, FRAMES)
    assert latents.shape == (40, 8)
    assert np.abs(latents[-1]).max() < 1e-3
    np.testing.assert_allclose(control.between(FRAMES[:2], FRAMES[1:3]), latents[:2], atol=0.02)
    errors = np.linalg.lstsq(latents[:-1], STEPS[:-1])[1]
    assert 1 - errors.sum() / np.square(STEPS[:-1]).sum() > least


def test_a_checkpoint_reads_frames_at_its_own_size(tmp_path):
    network = {"width": 8, "heads": 2, "mlp_dim": 8, "encoder_layers": 1, "decoder_layers": 1}
    lam = Lam(SavedLamConfig(latent_dim=4, patch=8, size=(16, 24), **network))
    lam.save(tmp_path / "lam")
    stored = StoredLam(CheckpointConfig(system="checkpoint", init=tmp_path / "lam"), CPU)
    expected = lam.encode(np.r_[KEPT, KEPT[-1:]])
    np.testing.assert_allclose(stored.latents(RECORD, KEPT), expected, atol=1e-5)


class Mine:
    def __init__(self, fault):
        self.fault = fault

    def encode(self, frames):
        rows = np.ones((len(frames) - (self.fault != "long"), 2))
        return rows * np.nan if self.fault == "nan" else rows


@pytest.mark.parametrize(("fault", "error"), [("long", r"\(4, 2\).* for 4 frames"), ("nan", "NaN")])
def test_a_users_lam_that_breaks_the_protocol_is_refused(fault, error):
    with pytest.raises(WorldloomError, match=error):
        OwnLam(OwnLamConfig(system=f"{__name__}:Mine", fault=fault)).encode(KEPT)


def from_table(tmp_path, rows, name="a/1"):
    table = {"episode": name, "frame_index": range(len(rows)), "latent_action": list(rows)}
    pd.DataFrame(table)[::-1].to_parquet(tmp_path / "latent_actions.parquet")
    return Table(TableConfig(system="table", path=str(tmp_path))).latents(RECORD, KEPT)


@pytest.mark.parametrize("rows", [ROWS, ROWS[:6], ROWS[::2], ROWS[:6:2]])
def test_a_table_may_have_a_row_for_each_frame_or_step_of_the_file_or_of_those_kept(tmp_path, rows):
    expected = ROWS[[0, 2, 4, 2]].tolist()
    assert from_table(tmp_path, rows, "robot/a/1").tolist() == expected
    (tmp_path / "files/a").mkdir(parents=True)
    np.save(tmp_path / "files/a/1.npy", rows)
    files = Table(TableConfig(system="table", path={"robot": str(tmp_path / "files")}))
    assert files.latents(RECORD, KEPT).tolist() == expected


@pytest.mark.parametrize(
    ("rows", "name", "error"),
    [
        (ROWS[:5], "a/1", "has 5 rows for a/1, of which 4 frames are kept"),
        (ROWS, "other", "has no episode a/1 or robot/a/1. It has other"),
        (ROWS * np.nan, "a/1", "not 2 numbers"),
    ],
)
def test_a_table_that_does_not_fit_is_refused(tmp_path, rows, name, error):
    with pytest.raises(WorldloomError, match=error):
        from_table(tmp_path, rows, name)
