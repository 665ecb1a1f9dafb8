"""The test of each score of `reason`."""

import re
from pathlib import Path

from worldloom.cjepa.config import RolloutConfig
from worldloom.cjepa.vqa_scores import CHOICE_TYPES
from worldloom.recipes.definitions import (
    RATE,
    Definitions,
    content_hash,
    rate_of,
    sequences_in,
    table_hash,
    value_hash,
)
from worldloom.recipes.reason.paths import ARMS, CONTROLS, EPISODES, QUESTIONS, TRUTH, WORLD
from worldloom.recipes.reason.runs import Runs
from worldloom.stats.settings import Settings
from worldloom.store.folders import read_json
from worldloom.store.questions import read_questions
from worldloom.store.sequences import SequenceStore

FRAMES, STARTS = "reason.rollout.frames", "reason.rollout.starts"
SPAN = "reason.predictor.history x frameskip"  # no rollout starts before this frame
WINDOW = tuple(f"reason.predictor.{key}" for key in ("history", "future", "frameskip"))
SLOTS = "slots"  # the unit of an error in slots, and the target of one against their own tracks
SIZE, CONTENT, TRUE = "reason.decode.size", "test videos", "true masks and events"
VIDEOS = SIZE, RATE, CONTENT
ASKED = {kind: f"{kind} questions" for kind in ("descriptive", *CHOICE_TYPES)}
CLEVRER_SIZE = [320, 480]

DEFINITIONS = Definitions({
    "(future|copy)_error": (FRAMES, STARTS, SPAN, *VIDEOS, SLOTS),
    "track_error(_constant_velocity)?": (FRAMES, STARTS, SPAN, *VIDEOS, SLOTS),
    "pixel_error(_constant_velocity)?": (FRAMES, STARTS, SPAN, *VIDEOS, TRUE),
    "hit_error(_constant_velocity)?": (SPAN, *VIDEOS, TRUE),
    "(un)?edited_error": (FRAMES, SPAN, *VIDEOS, TRUE),
    "(influence|distance)_auroc": (*WINDOW, *VIDEOS, TRUE),
    **{f"{kind}(_per_option|_per_question)?": (*VIDEOS, own) for kind, own in ASKED.items()},
    "overall": (*VIDEOS, *ASKED.values()),
})  # fmt: skip


def _questions() -> dict[str, str]:
    """Their programs count too: a question that comes without one is harder."""
    asked = read_questions(QUESTIONS, "test", compact=True)
    return {name: table_hash(asked[asked.question_type == kind]) for kind, name in ASKED.items()}


def settings_used(runs: Runs, rollout: RolloutConfig) -> dict[str, Settings]:
    """By arm or control."""
    videos, truth = SequenceStore(EPISODES, "episodes"), SequenceStore(TRUTH, "masks")
    tested = videos.names("test")
    shared = {
        SIZE: videos.sequence(tested[0], "frames").shape[1:3],
        RATE: rate_of(videos),
        CONTENT: content_hash(videos, tested, "frames"),
        TRUE: content_hash(truth, tested, *sequences_in(truth)),
        **_questions(),
    }
    horizons = runs.rollouts("errors", columns=["horizon"]).groupby("arm").horizon.max()
    used: dict[str, Settings] = dict.fromkeys(CONTROLS, shared)
    for name, arm in runs.arms.items():
        window = arm["predictor"]
        used[name] = shared | {
            FRAMES: int(horizons[name]),
            STARTS: rollout.starts,
            SPAN: window["history"] * window["frameskip"],
            SLOTS: value_hash(read_json(ARMS / f"{name}.json")["slots"]),
            **{key: window[key.rpartition(".")[2]] for key in WINDOW},
        }
    return used


def is_paper_data(source: str) -> bool:
    """The built-in world, or CLEVRER, which is known by its videos' names and size."""
    return Path(source) == WORLD or all(
        re.search(r"(^|/)video_\d{5}$", video["name"]) and video["native_size"] == CLEVRER_SIZE
        for video in SequenceStore(EPISODES, "episodes").records
    )
