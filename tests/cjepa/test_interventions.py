"""Hiding and removing objects, with predictors whose answers are known."""

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import store_of

from worldloom.cjepa.config import CjepaConfig
from worldloom.data.store.sequences import SequenceStore, write_sequences
from worldloom.evaluation.interventions import influences, removal_errors
from worldloom.evaluation.measures import auroc, rank_correlation
from worldloom.predictors.base import SlotPredictor
from worldloom.recipes.reason.claims import judge_claims
from worldloom.recipes.reason.results import results_table

CONFIG = CjepaConfig(history=2, future=2, frameskip=1, slot_dim=2)


class Still(SlotPredictor):
    def forward(self, history, hidden=None):
        return history[:, -1:].expand(-1, 2, -1, -1)


class Knocks(SlotPredictor):
    """Knows this scene: a slot at x = 10 is knocked on, by 1 a frame, by one seen at x = 9."""

    def forward(self, history, hidden=None):
        last = (
            history if hidden is None else torch.where(hidden[..., None], history[:, :1], history)
        )[:, -1]
        knocked = (last[..., 0] == 10) & (last[..., 0] == 9).any(1, keepdim=True)
        return last[:, None] + knocked[:, None, :, None] * torch.tensor([[1.0, 0], [2, 0]])[:, None]


@pytest.fixture
def scene(tmp_path):
    """Object 0 hits object 1 at frame 2. Object 2 stands nearer to 1, and does nothing."""
    places = np.zeros((4, 3, 2), np.float32)
    places[:, 0, 0], places[:, 1, 0], places[:, 2] = [8, 9, 9, 9], [10, 10, 11, 12], [10.2, 0.2]
    collisions = np.zeros((4, 3, 3), bool)
    collisions[2, [0, 1], [1, 0]] = True
    without = np.tile(places[:1, None], (4, 3, 1, 1)) / 20
    without[:, 1, 0, 0] = np.array([8, 9, 10, 11]) / 20
    with write_sequences(tmp_path / "objects", "objects") as writer:
        writer.details.update(probe=np.eye(2).tolist(), size=[20, 20])
        owners = np.tile([2, 1, 0], (4, 1))
        writer.add(
            {"name": "test0"}, owners=owners, places=places, collisions=collisions, without=without
        )
    slots = store_of(tmp_path / "slots", "slots", {"test": [places[:, ::-1]]})
    return slots, SequenceStore(tmp_path / "objects", "objects")


def test_ranks_against_hand_worked_values():
    assert auroc([3, 1, 2, 2], [True, False, True, False]) == 3.5 / 4
    assert np.isnan(auroc([1, 2], [True, True]))
    assert rank_correlation([1, 2, 3, 4], [10, 30, 20, 99]) == pytest.approx(0.8)
    assert rank_correlation([1, 2, 3], [5, 5, 5]) == 0


def test_hiding_the_cause_worsens_only_its_effect(scene):
    found = influences(Knocks(CONFIG), *scene).set_index(["hidden", "affected"])
    assert found.influence[found.influence != 0].to_dict() == {(0, 1): (1 + 4) / 4}
    assert found.index[found.collide].tolist() == [(0, 1), (1, 0)]
    assert found.distance[0, 1] == 1


def test_removing_the_cause_matches_the_rerun(scene):
    # Neither model moves object 0 on when 1 is out, which costs 1.5 in one of the two removals.
    for model, unedited in ((Knocks, 1.5), (Still, 0.75)):
        (row,) = removal_errors(model(CONFIG), *scene, 2).to_numpy().tolist()
        assert row == pytest.approx(["test0", 0.75, unedited])


def test_the_claims_set_each_against_its_control(scene):
    run, model = {"arm": "cjepa", "seed": 0}, Knocks(CONFIG)
    errors = pd.DataFrame([run | {"episode": "test0", "error": 1, "copy_error": 2}])
    edges, removals = influences(model, *scene), removal_errors(model, *scene, 2)
    results = results_table(errors, edges.assign(**run), [removals.assign(**run)], {})
    claims = judge_claims(results, "cjepa", "none", False)
    assert [(c.id, c.treatment.value, c.control.value) for c in claims.judged[1:]] == [
        ("reason.counterfactual_rollout", pytest.approx(0.75), pytest.approx(1.5)),
        ("reason.influence_finds_collisions", 0.75, 0.5),
    ]
