"""The `cdlam` graph on the toy preset. The tests share one project, and run in order."""

from runpy import run_path

import numpy as np
import pandas as pd
import pytest
from projects import (
    add_examples,
    assert_same_in_two_processes,
    dvc,
    read,
    run_example,
    set_params,
    toy_project,
)

import worldloom

MINE = {"system": "my_world_model:MyWorldModel"}
CEILING = {"true_commands": True}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return toy_project(tmp_path_factory, "cdlam")


def claims_in(project):
    """Those judged, and those left out."""
    reports = project / "reports/cdlam"
    judged = [claim["id"] for claim in read(reports / "claims.json")]
    return (
        {name.removeprefix("cdlam.") for name in ids}
        for ids in (judged, read(reports / "claims_left_out.json"))
    )


def test_the_graph_ends_in_results_and_a_report(built):
    judged, left_out = claims_in(built)
    assert judged >= {
        "beats_still",
        "follows_actions",
        "zero_action",
        "debiasing_lowers_fdce",
        "ranks_policies",
        "debiasing_helps_few_labels",
        "lam_uses_latents",
        "latents_beat_flow",
        "latents_help_policy",
    }
    # The robot's one test clip has no other to borrow from, and may handle nothing.
    assert left_out <= {
        "transfer",
        "moves_objects",
        "detects_planted_bias",
        "latents_beat_features",
    }
    metrics = read(built / "reports/cdlam/metrics.json")
    assert metrics["mask_iou"] > 0.3
    assert metrics["zero_response"] != metrics["arms"]["baseline"]["zero_response"]
    results = pd.read_parquet(built / "reports/cdlam/results.parquet")
    assert results.groupby("arm").size().to_dict() == dict.fromkeys(
        ["baseline", "cdlam", "flow"], 6
    )
    assert (built / "reports/cdlam/masks.png").stat().st_size
    assert (built / "reports/cdlam/index.html").read_text().count("data:video/mp4") == 3


def test_the_python_example_in_the_docs(built, monkeypatch):
    monkeypatch.chdir(built)
    names = run_example("cdlam.md")
    assert names["replayed"].shape == names["commanded"].shape == (23, 32, 32, 3)
    assert names["bridge"].config.kinds == ("position",) * 3 + ("state_change",)
    stored = names["latents"][names["episode"].name]
    np.testing.assert_allclose(stored[:-1], names["lam"].encode(names["episode"].frames), atol=0.1)
    assert {video.shape for clip in names["rollouts"].values() for video in clip.values()} == {
        (5, 32, 32, 3)
    }


def test_the_toy_arms_cover_a_curve_and_a_deeper_world_model(built):
    results = pd.read_parquet(built / "reports/cdlam/results.parquet").groupby("arm")
    assert results.after_0_psnr.count().to_dict() == {"baseline": 0, "cdlam": 1, "flow": 0}
    assert results.acwm_weights.first().idxmax() == "baseline"
    # 10 steps of 4, over 4 videos of 24 frames, with 21 windows each
    assert results.adapt_epochs.first().tolist() == pytest.approx([40 / 84] * 3)


def test_two_processes_make_the_same_masks(built):
    assert_same_in_two_processes(built, "cdlam/masks.py", "main", "data/cdlam/masks")


def test_a_users_lam_and_a_table_of_its_latents_score_alike(built):
    add_examples(built, "my_world_model", "my_lam")
    for source in ("human", "robot"):
        (built / "table" / source).mkdir(parents=True)
        for episode in worldloom.open_episodes(built / f"data/cdlam/decoded/{source}/episodes"):
            latents = run_path(built / "my_lam.py")["MyLam"](0.2).encode(episode.frames[:])
            np.save(built / f"table/{source}/{episode.name}.npy", latents)
    lams = {
        "my_lam": {"lam": {"system": "my_lam:MyLam", "options": {"share": 0.2}}},
        "table": {"lam": {"system": "table", "options": {"path": "table"}}, "robot_episodes": 2},
    }
    set_params(built, {"cdlam": {"arms": {"mine": MINE, "ceiling": CEILING} | lams}})
    dvc(built, "repro", "cdlam_report")
    own, table = (read(built / "reports/cdlam/metrics.json")["arms"][arm] for arm in lams)
    assert own["few_labels_r2"] == pytest.approx(table["few_labels_r2"])
    assert {"fdce", "cloning_success", "participation_ratio"} <= own.keys() & table.keys()
    assert own["zero_response"] == 0
    assert "zero_response" not in table
    assert read(built / "data/cdlam/adapted/table-0/effort.json")["robot_episodes"] == 2


def test_a_world_model_from_elsewhere_and_the_ceiling_are_scored_without_latents(built):
    judged, _ = claims_in(built)
    assert judged >= {"mine.beats_still", "mine.follows_actions", "mine.beats_cdlam"}
    assert not list(built.glob("data/cdlam/*/mine-0/**/*.safetensors"))
    metrics = read(built / "reports/cdlam/metrics.json")["arms"]["mine"]
    assert {"fdce", "psnr", "rank_correlation"} <= set(metrics)
    ceiling = read(built / "reports/cdlam/metrics.json")["arms"]["ceiling"]
    assert "fdce" in ceiling
    assert "fdce_stage2" not in ceiling
    results = pd.read_parquet(built / "reports/cdlam/results.parquet").query("arm == 'mine'")
    assert results.zero_fdce.max() < 0.05 < results.doubled_fdce.max()  # it slides as it is told


def test_a_folder_without_actions_leaves_stage_3_out_and_says_so(built):
    (built.parent / "mine").mkdir()
    for video in (built / "data/cdlam/world/human").glob("*.mp4"):
        (built.parent / "mine" / f"<b>{video.name}").write_bytes(video.read_bytes())
    set_params(built, {"cdlam": {"sources": None, "arms": None}})
    arms = {"cdlam": {"lam": {"planted_bias": 0.5}}, "mine": MINE, "ceiling": CEILING}
    changes = {"sources": {"mine": str(built.parent / "mine")}, "arms": arms}
    set_params(
        built, {"cdlam": changes | {"masks": {"prompts": {"mine/*": {"box": [8, 24, 56, 64]}}}}}
    )
    dvc(built, "repro", "cdlam_report")
    judged, left_out = claims_in(built)
    assert judged == {"beats_still", "lam_uses_latents"}
    assert left_out >= {"follows_actions", "zero_action", "ranks_policies", "mine.beats_still"}
    page = (built / "reports/cdlam/index.html").read_text()
    assert "No source has actions, so Stage 3 is left out." in page
    assert "<b>" not in page
