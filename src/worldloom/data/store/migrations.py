"""Opening what earlier releases stored. tests/release holds their files.

Each migration of a checkpoint looks for what it changes, so a current one passes unchanged.
"""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa

T = TypeVar("T")


# ---- Stores


def migrated_manifest(content: Any) -> Any:
    """One of format version 1 has no seal, and may have no checksums."""
    is_first = isinstance(content, dict) and content.get("format_version") == 1
    return {"checksums": {}, "seal": None} | content if is_first else content


def _in_a_whole_shard(
    verify: Callable[[Path], None], verified: set[Path], shard: Path, chunk: bytes
) -> bytes:
    if shard not in verified:
        verify(shard)
        verified.add(shard)
    return chunk


def whole_shard_check(
    array: Any, verify: Callable[[Path], None]
) -> Callable[[Path, bytes], bytes] | None:
    """For a Zarr array of format version 1, whose chunks end in no checksum; None for any other.

    The check gives `verify` each shard when the first of its chunks is read.
    """
    if any(codec.to_dict()["name"] == "crc32c" for codec in array.compressors):
        return None
    return partial(_in_a_whole_shard, verify, set())


def with_programs(questions: pa.Table, compact: bool) -> pa.Table:
    """The first question tables have no programs, and read as if those were empty."""
    for name in {"program", "choice_program"} - set(questions.column_names):
        empty = pa.repeat("", questions.num_rows)
        questions = questions.append_column(name, empty.dictionary_encode() if compact else empty)
    return questions


def stated_controls(details: Mapping[str, Any]) -> dict[str, Any]:
    """The first stores of actions and proprioception do not describe them, and are Push-T's."""
    return dict(details.get("controls", {"action_dim": 2, "proprio_dim": 4, "arena": 512}))


# ---- Checkpoints


@dataclass
class Stored:
    """What a checkpoint's manifest says of its model. A migration changes it in place."""

    model: str
    config: dict[str, Any]


def _action_settings(stored: Stored) -> None:
    """The first predictors with actions are Push-T's, and have no floor on a slot value's scale."""
    if stored.model in ("cjepa_action_predictor", "dino_wm"):
        stored.config["controls"] = stated_controls(stored.config)
        stored.config.setdefault("scale_floor", 0)


def _predictor_settings(stored: Stored) -> None:
    """Each predictor once had all of C-JEPA's settings, and ours called its own `relations`."""
    unused = {
        "autoregressive_predictor": ["mask"],
        "dino_wm": ["mask", "conditioning"],
        "relational_predictor": ["residual"],
    }
    for key in unused.get(stored.model, []):
        stored.config.pop(key, None)
    if stored.model == "relational_predictor" and "relations" in stored.config:
        stored.config["options"] = stored.config.pop("relations")
    if stored.model == "program_reasoner" and (held := stored.config["predictor"]):
        _predictor_settings(Stored(held["model"], held["config"]))


def _motion_has_its_own_name(stored: Stored) -> None:
    names = {"refined_videosaur": "motion_slots", "pose_videosaur": "motion_poses"}
    stored.model = names.get(stored.model, stored.model)


def _videosaur_settings(stored: Stored) -> None:
    """VideoSAUR had the usual transformer blocks, and frames were resized in one way."""
    if stored.model == "patch_features":
        stored.config.setdefault("resize", "antialiased_bicubic")
    if stored.model in ("videosaur", "motion_slots", "motion_poses"):
        stored.config["features"].setdefault("resize", "antialiased_bicubic")
        stored.config["model"].setdefault("activation", "gelu")
        stored.config["model"].setdefault("sharp_attention", False)
        stored.config["model"].setdefault("decoder_key_norm", False)


def _layered_models(stored: Stored) -> None:
    """Our LAM and ACWM were settings of the paper's, whose decoder was called a `painter`.

    Every LAM of that time has our encoder, whatever its decoder.
    """
    config = stored.config
    if stored.model not in ("lam", "acwm") or "painter" not in config.get("decoder", ()):
        return
    decoder = config["decoder"]
    decoder["video_transformer"] = decoder.pop("painter")
    ours = ("holding", "carried", "robust_scale")
    is_ours = stored.model == "lam" or decoder["layers"] or config["objective"] == "regression"
    if is_ours or any(map(config.get, ours)):
        stored.model = f"layered_{stored.model}"
    else:
        del decoder["layers"]
        for key in (*ours, "objective", "drawn_frames"):
            config.pop(key, None)
    if config.pop("planted", False):
        stored.model = f"planted_{stored.model}"


def _prm_with_remedies_is_stable_prm(stored: Stored) -> None:
    if stored.model == "prm" and (remedies := stored.config.pop("remedies", None)):
        remedies.pop("sequences_per_game", None)
        if any(value for name, value in remedies.items() if name != "min_std"):
            stored.model, stored.config["remedies"] = "prm_stable", remedies


def _stable_prm_kept_its_resnet(stored: Stored) -> None:
    if stored.model == "prm_stable":
        stored.config["remedies"].setdefault("resnet", True)


def _aloe_before_its_published_form(stored: Stored) -> None:
    if stored.model == "aloe" and "unknown_word" not in stored.config:
        stored.config["unknown_word"] = True
        stored.config["transformer"] |= {"activation": "gelu", "final_norm": True}


MIGRATIONS: tuple[Callable[[Stored], None], ...] = (
    _action_settings,
    _predictor_settings,
    _motion_has_its_own_name,
    _videosaur_settings,
    _layered_models,
    _prm_with_remedies_is_stable_prm,
    _stable_prm_kept_its_resnet,
    _aloe_before_its_published_form,
)

PREDICTORS = (
    "cjepa_predictor",
    "cjepa_action_predictor",
    "relational_predictor",
    "autoregressive_predictor",
    "dino_wm",
)
# For each of some models, by today's `model_name`: attributes, from their earlier names.
RENAMED: tuple[tuple[tuple[str, ...], dict[str, str]], ...] = (
    (PREDICTORS, {"time_codes": "temporal_embedding"}),
    (
        ("acwm", "layered_acwm", "layered_lam", "planted_layered_lam"),
        {"painter": "video_transformer"},
    ),
    (
        ("prm", "prm_stable"),
        {
            "query": "attention.to_query",
            "key_value": "attention.to_key_value",
            "out": "attention.to_output",
        },
    ),
    (("rssm", "prm_decoder"), {"draw": "pixel_decoder", "paint": "head"}),
)


def migrated(details: Mapping[str, Any]) -> Stored:
    stored = Stored(details["model"], deepcopy(details["config"]))
    for migrate in MIGRATIONS:
        migrate(stored)
    return stored


def renamed_weights(model: str, weights: Mapping[str, T]) -> dict[str, T]:
    names = {old: new for models, pairs in RENAMED if model in models for old, new in pairs.items()}
    return {
        ".".join(names.get(part, part) for part in key.split(".")): weight
        for key, weight in weights.items()
    }
