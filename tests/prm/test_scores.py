from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch

from worldloom.data.store.folders import read_json, write_json
from worldloom.data.store.sequences import SequenceStore, write_sequences
from worldloom.evaluation.game_state import Probe, Truth
from worldloom.evaluation.horizons import (
    error_bound,
    flattening_step,
    growth_constants,
    useful_horizon,
)
from worldloom.evaluation.intervals import Estimate
from worldloom.evaluation.open_loop import pixel_scores, position_errors, write_open_loop
from worldloom.prm.config import OpenLoopConfig, OwnArm
from worldloom.prm.decoder import Decoder, DecoderConfig
from worldloom.recipes.prm.claims import judge_claims
from worldloom.recipes.prm.own_model import new_model
from worldloom.recipes.prm.results import SUCCESSES, OpenLoop


def gaps(*highs):
    return [Estimate(-1, -2, high) for high in highs]


def test_the_useful_horizon_is_the_end_of_an_early_run_of_wins_over_every_control():
    assert useful_horizon(gaps(-0.5, -0.1, 0.1, -0.5)) == 2
    assert useful_horizon(gaps(1, -1, -1, -1)) == 4
    assert useful_horizon(gaps(1, -1, -1, -1), gaps(-1, -1, -1, 1)) == 3
    assert useful_horizon(gaps(1, 1, 1, 1, 1, -1, -1)) == 0


def test_the_flattening_step():
    assert flattening_step(np.array([1, 5, 8.9, 9.1, 10, 10, 10, 10])) == 4


def test_the_bound_by_hand():
    assert growth_constants(
        np.array([1, 2, 4]), np.array([1, 0.5, 0.7]), np.array([0, 1.5, 3.5])
    ) == (1, 1.75)
    assert error_bound(0.5, 2, 3).tolist() == [0.5, 1.5, 3.5]
    assert error_bound(0.5, 1, 3).tolist() == [0.5, 1, 1.5]


def test_changed_pixels_are_those_unlike_the_first_frame():
    true = np.zeros((1, 3, 4, 4, 3), np.uint8)
    true[0, 2, 0] = 51
    scores = pixel_scores(0 * true[:, 1:], true)
    np.testing.assert_allclose(scores["l1"], [[0, 0.05]], atol=1e-6)
    np.testing.assert_allclose(scores["changed_l2"], [[np.nan, 0.04]], atol=1e-6)
    assert scores["psnr"][0, 1] == pytest.approx(20)


def test_a_position_is_scored_only_where_it_is_there_at_the_start_and_at_that_step():
    true = np.array([[[0, 0], [3, 4], [np.nan] * 2], [[np.nan] * 2, [1, 1], [1, 1]]])
    errors = position_errors({"model": np.full((2, 2, 2), 3.0)}, true)
    np.testing.assert_array_equal(errors["still"], [[5, np.nan], [np.nan, np.nan]])
    np.testing.assert_array_equal(errors["model"], [[1, np.nan], [np.nan, np.nan]])


def test_a_probe_reads_a_curved_code_at_any_scale_and_keeps_to_the_range_that_it_saw():
    places = torch.rand(900, 1, generator=torch.Generator().manual_seed(0)) * 100
    latents = 5 + 1e-3 * torch.cat([(places / 20).sin(), (places / 20).cos()], 1)
    probe = Probe((latents[:700], places[:700]), (latents[700:800], places[700:800]))
    assert np.abs(probe(latents[800:]) - places[800:].numpy()).mean() < 1
    assert 0 <= probe(torch.tensor([[9.0, -9]])).item() <= 100


class Counter:
    """It reads a frame's level, which each action raises by `gain` times its number less 1."""

    def __init__(self, gain):
        self.gain = gain

    def encode(self, frames):
        return frames[:, 0, 0, :1].astype(float)

    def rollout(self, frames, actions):
        return self.encode(frames)[:, None] + self.gain * (actions - 1).cumsum(1)[..., None]


def no_trials(folder):
    table = pd.DataFrame(columns=["episode", "game", *SUCCESSES])
    table.astype(float).astype({"episode": str, "game": str}).to_parquet(
        folder / "steering.parquet"
    )


def test_the_measure_tells_a_right_model_from_one_that_stays_or_goes_the_wrong_way(tmp_path):
    rng, scales = np.random.default_rng(0), {"near": 1, "far": 1000}
    splits = ["train"] * 12 + ["validation"] * 2 + ["test"] * 10
    with (
        write_sequences(tmp_path / "play", "episodes") as play,
        write_sequences(tmp_path / "truth", "states") as truth,
    ):
        for (game, scale), (number, split) in product(scales.items(), enumerate(splits)):
            actions = rng.integers(3, size=32)
            level = rng.integers(110, 130) + np.r_[0, (actions - 1).cumsum()[:-1]]
            frames = np.broadcast_to(level[:, None, None, None], (32, 8, 8, 3))
            record = {"name": f"{game}{number}", "game": game, "group": "known", "split": split}
            play.add(record, frames=frames.astype(np.uint8), actions=actions)
            truth.add({"name": record["name"], "rom": None}, states=scale * level[:, None])
    stores = (
        SequenceStore(tmp_path / "play", "episodes"),
        SequenceStore(tmp_path / "truth", "states"),
    )
    decoder = Decoder(DecoderConfig(channels=2, latent_dim=1, size=(8, 8), games=list(scales)))
    gains = {"right": 1, "stays": 0, "wrong": -1}
    for arm, gain in gains.items():
        settings = OwnArm.model_construct(system=f"{__name__}:Counter", options={"gain": gain})
        model, out = new_model(settings, {"size": (8, 8), "actions": 3}), tmp_path / f"{arm}-0"
        config = OpenLoopConfig(steps=16, starts=3, context=2)
        write_open_loop(model, decoder, stores[0], Truth(stores[1]), config, out)
        no_trials(out)
    found = OpenLoop(tmp_path, list(gains), [0])
    summaries = [found.summary(arm, "known") for arm in gains]
    assert [own["player_error"] for own in summaries] == pytest.approx([0, 1, 2], abs=0.15)
    assert [own["useful_horizon"] for own in summaries] == [16, 0, 0]
    units = read_json(tmp_path / "right-0/units.json")
    assert 500 < units["far"]["player"] / units["near"]["player"] < 2000
    verdicts = {claim.id: claim.verdict for claim in judge_claims(found, ["wrong"]).judged}
    assert verdicts["prm.follows_player"] == verdicts["prm.actions_move_player"] == "supported"
    assert verdicts["prm.wrong.follows_player"] == "refuted"


def rolled_out(folder, errors, seeds=1, collapsed=False, player=True):
    """`errors` has the model's by arm and group. Every control's is 1."""
    for (arm, groups), seed in product(errors.items(), range(seeds)):
        conditions = "model", "copy", "shuffled", "still"
        steps = pd.DataFrame(
            {"group": group, "game": group, "episode": f"{group}{episode}", "step": step}
            | {"condition": name, "cosine": groups[group] if name == "model" else 1.0}
            for group, name, episode, step in product(groups, conditions, range(9), range(1, 6))
        )
        out = folder / f"{arm}-{seed}"
        write_json(out / "health.json", {group: {"collapsed": collapsed} for group in groups})
        steps = steps.assign(spread=1.0, l2=1.0, player=steps.cosine if player else np.nan)
        steps.to_parquet(out / "steps.parquet")
        no_trials(out)
    return OpenLoop(folder, list(errors), list(range(seeds)))


def verdicts_of(found):
    return {claim.id: claim.verdict for claim in judge_claims(found).judged}


@pytest.mark.parametrize(("collapsed", "verdict"), [(False, "supported"), (True, "inconclusive")])
def test_without_states_only_latents_are_judged_and_a_collapsed_arm_wins_nothing(
    tmp_path, collapsed, verdict
):
    found = rolled_out(tmp_path, {"prm_stable": {"known": 0.0}}, collapsed=collapsed, player=False)
    assert verdicts_of(found) == dict.fromkeys(["prm.beats_copy", "prm.uses_actions"], verdict)
    assert "not known" in judge_claims(found).left_out["prm.follows_player"]


@pytest.mark.parametrize(("error", "verdict"), [(0.8, "supported"), (1.0, "inconclusive")])
def test_an_rssm_that_does_not_beat_staying_still_is_not_worth_matching(tmp_path, error, verdict):
    found = rolled_out(tmp_path, {"prm_stable": {"known": 0.5}, "rssm": {"known": error}}, seeds=3)
    assert verdicts_of(found)["prm.matches_rssm"] == verdict


def test_a_game_in_which_the_player_is_lost_counts_for_twice_staying_still(tmp_path):
    found = rolled_out(tmp_path, {"prm_stable": {"known": 30.0, "unseen": 1.5}})
    errors = [found.at(5, found.main, g, "model", "player").estimate() for g in ("known", "unseen")]
    assert [error.value for error in errors] == pytest.approx([2, 1.5])


def test_a_model_that_loses_on_known_games_earns_nothing_on_unseen_ones(tmp_path):
    found = rolled_out(tmp_path, {"prm_stable": {"known": 2.0, "unseen": 0.0}})
    claim = {claim.id: claim for claim in judge_claims(found).judged}["prm.generalises"]
    assert (claim.kind, claim.verdict) == ("paper", "inconclusive")
    assert claim.high < 0
    found.write_results(tmp_path / "results.parquet")
    errors = pd.read_parquet(tmp_path / "results.parquet").groupby("group").player_error.mean()
    np.testing.assert_array_equal(errors, [2, np.nan])
