"""The test of each score of `cdlam`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from worldloom.cdlam.config import AuditConfig
from worldloom.data.store.folders import read_json
from worldloom.data.store.manifests import digest
from worldloom.data.store.sequences import SequenceStore
from worldloom.evaluation.latent_actions.clips import PARTS
from worldloom.evaluation.latent_actions.conditions import CONDITIONS
from worldloom.evaluation.settings import Settings
from worldloom.recipes.cdlam import paths
from worldloom.recipes.cdlam.results import GRADES, has_lam, label_columns, read_outcomes
from worldloom.recipes.definitions import (
    RATE,
    Definitions,
    content_hash,
    rate_of,
    table_hash,
    value_hash,
)

SIZE, FRAMES, SCENES = "cdlam.frame_size", "cdlam.eval.frames", "cdlam.eval.policy_scenes"
CLONING = "cdlam.cloning"
PAIRS, SHIFT = "cdlam.audit.pairs_per_video", "cdlam.audit.shift_pixels"
# The reader of few labels is a probe that is thrown away, so its window belongs to the test.
COUNTS, CONTEXT = "cdlam.bridge.few_labels", "cdlam.bridge.model.context"
VIDEOS, ROBOT, PRIMITIVES = "test videos", "the robot's test videos", "test primitives"
# A world model may make any commands of the actions, but an R² has the commands as its target.
ACTIONS, COMMANDS = "the robot's test actions", "the robot's test commands"
LATENTS, OUTCOMES = "latent space", "the policies' true outcomes"
CLIPS = {stage: f"Stage {stage} clips" for stage in (2, 3)}
TRACKS = {stage: f"Stage {stage} masks and tracks" for stage in (2, 3)}
AUDITED = PAIRS, SIZE, RATE, VIDEOS
OF_ROBOT = SIZE, RATE, ROBOT


def _of_stage(stage: int, *more: str) -> str:
    """The pattern of its columns, which are named `<condition>_<score>`."""
    own = [name for name, condition in CONDITIONS.items() if condition.stage == stage]
    scores = rf"fdce|fdce_true_mask|lost|(foreground_)?psnr|ssim|lpips|({'|'.join(PARTS)})_error"
    return f"({'|'.join([*own, f'still_stage{stage}', *more])})_({scores})"


DEFINITIONS = Definitions(
    {
        _of_stage(2): (FRAMES, SIZE, RATE, CLIPS[2], TRACKS[2]),
        _of_stage(3, r"after_\d+"): (FRAMES, SIZE, RATE, CLIPS[3], TRACKS[3], ACTIONS),
        "|".join(GRADES): (FRAMES, SIZE, RATE, VIDEOS, *TRACKS.values()),
        "zero_response|embodiment|participation_ratio": AUDITED,
        "release_shift": AUDITED,
        "(lam|other_z)_error": (*AUDITED, *TRACKS.values()),
        "((few|true)_)?cloning_success": (CLONING, *OF_ROBOT),
        "camera_shift(_x|_y)?": (SHIFT, *AUDITED),
        "preservation|shortcut_leakage": (*AUDITED, PRIMITIVES),
        "bridge_r2": (*OF_ROBOT, ACTIONS, LATENTS),
        r"(read_out|action_\d+)_r2": (*OF_ROBOT, COMMANDS),
        r"(flow_)?(few_labels|labels_\d+)_r2": (COUNTS, CONTEXT, *OF_ROBOT, COMMANDS),
        "(rank|other_scene)_correlation": (FRAMES, SCENES, *OF_ROBOT, OUTCOMES),
    },
    facts="primitive|nuisance|robot_episodes|stage2|stage3|collapsed|acwm_weights|adapt_(steps|epochs)|"
    "debiasing_(pairs|epochs|videos_seen)",
)


def _of_clips(clips: SequenceStore) -> dict[str, Any]:
    found: dict[str, Any] = {FRAMES: len(clips.sequence(clips.names()[0], "frames")) - 1}
    for stage in CLIPS:
        names = [clip["name"] for clip in clips.records if clip[f"donor_stage{stage}"]]
        found[CLIPS[stage]] = content_hash(clips, names, "frames")
        found[TRACKS[stage]] = content_hash(clips, names, "masks", "tracks", *PARTS)
    return found


def _of_videos() -> dict[str, Any]:
    videos = SequenceStore(paths.VIDEOS, "episodes")
    tested = videos.names("test")
    found = {
        SIZE: videos.details["size"],
        RATE: rate_of(videos),
        VIDEOS: content_hash(videos, tested, "frames"),
        PRIMITIVES: content_hash(SequenceStore(paths.VERBS, "primitives"), tested, "primitives"),
    }
    if robot := videos.details["robot"]:
        own = [name for name in tested if videos.has(name, "commands")]
        source = SequenceStore(paths.DECODED / robot / "episodes", "episodes")
        found[ROBOT] = content_hash(videos, own, "frames")
        found[COMMANDS] = content_hash(videos, own, "commands")
        found[ACTIONS] = content_hash(source, source.names("test"), "actions", "all_actions")
    return found


def settings_used(
    results: pd.DataFrame, clips: SequenceStore, audit: AuditConfig, cloning: Any
) -> dict[str, Settings]:
    """By arm."""
    shared = _of_clips(clips) | _of_videos()
    shared |= {
        PAIRS: audit.pairs_per_video,
        SHIFT: audit.shift_pixels,
        CLONING: value_hash(cloning),
    }
    arms, seed = list(results.arm.unique()), int(results.seed.min())
    if (outcomes := read_outcomes(arms[:1], [seed])) is not None:
        shared[SCENES] = outcomes.episode.nunique()
        shared[OUTCOMES] = table_hash(outcomes[["episode", "skill", "true"]])
    used: dict[str, Settings] = dict.fromkeys(arms, shared)
    for arm in (arm for arm in arms if has_lam(arm, seed)):
        own = results[results.arm == arm].dropna(axis=1, how="all")
        used[arm] = shared | {
            COUNTS: list(label_columns(own)),
            CONTEXT: read_json(paths.ARMS / arm / "bridge.json")["model"]["context"] or 0,
            LATENTS: value_hash(digest(paths.LAMS / f"{arm}-{seed}")),
        }
    return used


def is_paper_data(sources: Mapping[str, str]) -> bool:
    """Only the built-in world stands in for the paper's data."""
    return all(Path(source).parent == paths.WORLD for source in sources.values())
