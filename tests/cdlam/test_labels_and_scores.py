from collections import Counter
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import sliding_patch, store_of

from worldloom.cdlam.debiasing import SEQUENCES, BalancedPairs
from worldloom.cdlam.debiasing_config import SamplerConfig
from worldloom.data.store.sequences import Joined, SequenceStore, write_sequences
from worldloom.evaluation.claims import judge
from worldloom.evaluation.fdce.masks import seed_points
from worldloom.evaluation.latent_actions.audit import participation_ratio, shifted, verb_cosines
from worldloom.evaluation.latent_actions.clips import follow, moving_starts
from worldloom.evaluation.latent_actions.rollouts import write_rollouts
from worldloom.evaluation.latent_actions.scoring import write_scores
from worldloom.evaluation.scores import Scores
from worldloom.recipes.cdlam.claims import judge_claims
from worldloom.recipes.cdlam.commands import ActionsConfig
from worldloom.recipes.cdlam.corpus import gather
from worldloom.recipes.cdlam.masks import frames_to_mask
from worldloom.recipes.cdlam.masks_config import MaskingConfig
from worldloom.recipes.cdlam.results import with_constant_marks
from worldloom.training.windows import Episodes, Windows


def test_a_shift_is_in_whole_pixels_of_the_frame():
    image = torch.rand(1, 3, 12, 20)
    torch.testing.assert_close(shifted(image, 3, 0)[..., 3:], image[..., :-3])
    torch.testing.assert_close(shifted(image, 0, 3)[..., 3:, :], image[..., :-3, :])


def test_participation_ratio():
    latents = np.array([[1, 0, 5], [-1, 0, 5], [0, 2, 5], [0, -2, 5]])
    assert participation_ratio(latents) == pytest.approx((1 + 4) ** 2 / (1 + 16))


@pytest.mark.parametrize(
    ("first", "second", "preservation", "leakage"),
    [([[2, 0], [0, 1]], [[1, 0], [0, 3]], 1, -1), ([[1, 0], [2, 0]], [[0, 1], [0, 1]], 0, 1)],
)
def test_latents_that_follow_the_verb_or_the_episode(first, second, preservation, leakage):
    latents = {"a": np.array([*first, [9, 9]]), "b": np.array([*second, [9, -9]])}
    table = verb_cosines(latents, dict.fromkeys("ab", np.array([0, 4, -1])))
    assert table.to_numpy() == pytest.approx(np.array([[preservation, leakage]] * 2), abs=1e-6)


def test_the_sampler_balances_verbs_and_keeps_pairs_with_their_labels():
    primitives = np.array([0] * 17 + [1, -1, -1, 2])
    data = SimpleNamespace(sequence=lambda _, key: np.arange(21 if key == "frames" else 20))
    config = SamplerConfig(labelled_share=1, videos_per_verb=2, pairs_per_video=2)
    sampler = BalancedPairs(Episodes(data, "abcd", SEQUENCES), [primitives] * 4, config)
    batch = list(zip(*sampler.load(sampler.choose(0, 0, 16)), strict=True))
    assert Counter(int(item[2]) for item in batch) == {0: 8, 1: 8}
    assert len({int(item[3]) for item in batch[:4]}) == 2
    assert all(
        mask == frames[1] and verb == primitives[frames[0]] for frames, mask, verb, _ in batch
    )
    wrists = BalancedPairs(sampler.data, [primitives] * 4, config, on_wrists=[0, 0, 1, 0])
    assert wrists.load(np.array([[1, 6], [2, 6]]))[1].tolist() == [7, True]  # all is foreground


def test_the_mask_budget_is_shared_by_sources_and_spares_test_videos(tmp_path):
    videos = {split: [np.zeros(30)] * 5 for split in ("train", "validation", "test")}
    sources = {name: store_of(tmp_path / name, "frames", videos) for name in "ab"}
    config = MaskingConfig(sam={}, keyframe_every=10, budget=5, frames_per_video=20, prompts={})
    frames = Counter()
    for (source, name), length in frames_to_mask(sources, config, 0).items():
        frames[source, name[:-1]] += length
    assert frames == {
        ("a", "train"): 30,
        ("b", "train"): 20,
        ("a", "validation"): 10,
        ("a", "test"): 100,
        ("b", "test"): 100,
    }


@pytest.mark.parametrize(("kind", "commands"), [("absolute", [3, 5, 0]), ("relative", [1, 4, 0])])
def test_command_t_leads_from_frame_t(tmp_path, kind, commands):
    with write_sequences(tmp_path / "in", "episodes") as writer:
        writer.details["skipped"] = {}
        record = {"name": "x", "split": "train", "fps": 1, "caption": None, "segments": []}
        writer.add(
            record, frames=np.zeros((3, 4, 4, 3), np.uint8), actions=np.array([[1.0], [4], [9]])
        )
    gather(
        {"r": SequenceStore(tmp_path / "in", "episodes")},
        tmp_path / "out",
        (2, 2),
        ActionsConfig(source=None, kind=kind),
    )
    assert (
        SequenceStore(tmp_path / "out", "episodes").sequence("r/x", "commands")[:, 0].tolist()
        == commands
    )


class Simulator:
    """A perfect world model of the sliding patch."""

    def rollout(self, first, steps, seed):
        return np.stack([sliding_patch(path) for path in steps.cumsum(1)])


def test_a_perfect_model_scores_zero_under_every_condition_but_shuffling(tmp_path):
    commands = {"a": [[9, 9], [4, 0], [4, 0], [0, 0], [0, 4], [0, 0]], "b": [[9, 9]] + [[0, 2]] * 5}
    seeds = np.full((32, 2), np.nan, np.float32)
    seeds[:2] = [35, 45], [45, 55]
    with (
        write_sequences(tmp_path / "data", "episodes") as data,
        write_sequences(tmp_path / "clips", "clips") as clips,
    ):
        for name, donor in ("ab", "ba"):
            steps = np.array(commands[name], float)
            frames = sliding_patch(np.r_[[[0, 0]], steps[1:].cumsum(0)])
            data.add({"name": name}, commands=steps)
            record = {"name": name, "episode": name, "rank": 0, "start": 1, "donor_stage3": donor}
            clips.add(
                record, frames=frames, masks=frames[..., 0] > 125, tracks=follow(frames, seeds)
            )
    clips, data = (
        SequenceStore(tmp_path / "clips", "clips"),
        Joined(SequenceStore(tmp_path / "data", "episodes")),
    )
    write_rollouts(
        {(3, None): (Simulator(), "commands", np.array)}, data, clips, tmp_path / "rollouts"
    )
    write_scores(SequenceStore(tmp_path / "rollouts", "rollouts"), clips, tmp_path, None)
    scores = pd.read_parquet(tmp_path / "scores.parquet").set_index(["episode", "condition"])
    assert scores.fdce["b", "still_stage3"] == pytest.approx(6, abs=0.2)
    assert scores.fdce["a", "shuffled"] > 1
    assert (scores.fdce["a"].drop(["shuffled", "still_stage3"]) < 0.4).tolist() == [True] * 5
    assert scores.fdce_true_mask.isna().all()


def test_unscored_clips_leave_both_sides_of_a_claim_and_are_counted():
    columns = {
        "own_fdce": 1.0,
        "own_transferred_fdce": 1.0,
        "still_stage2_fdce": 5.0,
        "camera_shift": 1.0,
    }
    results = pd.DataFrame(
        [
            {"arm": arm, "seed": 0, "episode": e, **columns}
            for arm in ("cdlam", "baseline")
            for e in range(25)
        ]
    )
    results.loc[:1, "own_fdce"], results.loc[25:26, "own_fdce"] = np.nan, 100
    claims = judge_claims(results, "cdlam")
    claim = next(claim for claim in claims.judged if claim.id == "cdlam.debiasing_lowers_fdce")
    assert (claim.n, claim.difference) == (23, 0)
    assert "2 more episode(s) lack a score" in claim.note
    assert set(claims.left_out) == {
        "cdlam.follows_actions",
        "cdlam.zero_action",
        "cdlam.ranks_policies",
        "cdlam.moves_objects",
        "cdlam.detects_planted_bias",
        "cdlam.debiasing_helps_few_labels",
        "cdlam.latents_beat_flow",
        "cdlam.latents_beat_features",
        "cdlam.latents_help_policy",
        "cdlam.lam_uses_latents",
    }


@pytest.mark.parametrize(
    ("object_error", "planted", "ratio", "verdicts"),
    [
        (2.0, 3.0, 3.0, ["supported", "supported", "supported"]),
        (3.5, 3.0, 3.0, ["refuted", "supported", "inconclusive"]),  # better than still, not half
        (2.0, 1.0, 3.0, ["supported", "inconclusive", "inconclusive"]),
        (2.0, 3.0, 1.05, ["inconclusive"] * 3),
    ],
)
def test_the_papers_claims_need_both_floors_and_a_latent_that_has_not_collapsed(
    object_error, planted, ratio, verdicts
):
    shared = {"still_stage2_fdce": 5.0, "still_stage2_object_error": 6.0}
    shared |= {"own_object_error": object_error, "participation_ratio": ratio}
    arms = {"cdlam": (1.0, 1.0), "baseline": (2.0, 1.0), "planted": (1.0, planted)}
    results = pd.DataFrame(
        {"arm": arm, "seed": seed, "episode": e, "own_fdce": own, "own_transferred_fdce": lent}
        | shared
        for arm, (own, lent) in arms.items()
        for seed in range(3)
        for e in range(25)
    )
    claims = {c.id: c for c in judge_claims(with_constant_marks(results), "cdlam").judged}
    names = "moves_objects", "detects_planted_bias", "debiasing_lowers_fdce"
    assert [claims[f"cdlam.{name}"].verdict for name in names] == verdicts
    assert ("collapsed" in claims["cdlam.beats_still"].note) == (ratio < 1.2)


@pytest.mark.parametrize(("planted", "verdict"), [(2.0, "supported"), (1.0, "inconclusive")])
def test_with_actions_the_main_claims_own_measure_must_detect_the_planted_bias(planted, verdict):
    results = pd.DataFrame(
        {"arm": arm, "seed": 0, "episode": e, "recorded_fdce": fdce, "own_transferred_fdce": lent}
        | {"still_stage3_fdce": 5.0}
        for arm, fdce, lent in (("cdlam", 1.0, 1.0), ("planted", planted, 3.0 - planted))
        for e in range(25)
    )
    claims = {claim.id: claim for claim in judge_claims(results, "cdlam").judged}
    assert claims["cdlam.detects_planted_bias"].verdict == verdict


@pytest.mark.parametrize(
    ("planted", "verdict"),
    [
        ((2.0, 2.1, 2.2), "supported"),
        ((2.0, 9.0, 2.2), "supported"),  # more harm to one seed cannot hide the bias
        ((2.0, 1.0, 2.2), "inconclusive"),
    ],
)
def test_the_planted_bias_must_show_in_every_training_seed(planted, verdict):
    results = pd.DataFrame(
        {"arm": arm, "seed": seed, "episode": e, "recorded_fdce": fdce, "still_stage3_fdce": 5.0}
        for arm, by_seed in (("cdlam", (0.9, 1.0, 1.1)), ("planted", planted))
        for seed, fdce in enumerate(by_seed)
        for e in range(25)
    )
    claim = {c.id: c for c in judge_claims(results, "cdlam").judged}["cdlam.detects_planted_bias"]
    assert claim.verdict == verdict
    assert claim.control.value == pytest.approx(min(planted))


def test_a_bias_that_does_nothing_is_seldom_detected():
    rng = np.random.default_rng(0)

    def arm(name):
        values = rng.normal(size=3) + rng.normal(size=(25, 3))
        return Scores(name, pd.DataFrame(values), pd.Series(np.ones(25)))

    claims = [judge("", "", "lower", arm("cdlam"), arm("planted").best_seed()) for _ in range(200)]
    assert sum(claim.verdict == "supported" for claim in claims) <= 0.025 * len(claims)


def test_windows_are_sampled_by_their_motion():
    data = SimpleNamespace(sequence=lambda *_: np.arange(40))
    motions = np.zeros((2, 40))
    motions[1, [10, 30]] = 1, 3
    sampler = Windows(Episodes(data, "ab", ["frames"]), ["frames"], 3)
    sampler.favour(0.5, motions, slice(-1))
    chosen = sampler.choose(0, 0, 2000)
    counts = Counter(map(tuple, chosen[1000:].tolist()))
    assert set(counts) == {(1, 9), (1, 10), (1, 29), (1, 30)}
    assert counts[1, 29] + counts[1, 30] == pytest.approx(750, abs=50)
    assert len(np.unique(chosen[:1000], axis=0)) == 76


def test_clips_start_where_the_foreground_moves_and_share_half_their_steps_at_most():
    steps = np.zeros((30, 2))
    steps[9:13], steps[21:25] = [2, 0], [0, 4]
    frames = sliding_patch(steps.cumsum(0))
    masks = frames[..., 0] > 125

    def tracks_from(start):
        return follow(frames[start : start + 5], seed_points(frames[start], masks[start]))

    assert moving_starts(frames, masks, 4, 1, tracks_from) == [20]
    starts = moving_starts(frames, masks, 4, 4, tracks_from)
    assert all(6 <= start <= 10 or 18 <= start <= 22 for start in starts)
    assert np.diff(sorted(starts)).min() >= 2
    assert len(moving_starts(frames[:8], masks[:8], 4, 3, tracks_from)) == 1
