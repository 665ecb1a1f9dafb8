"""The recipe's claims, and the floors that each rests on."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from worldloom.evaluation.claims import TRAINING_SEEDS, Claims, Kind
from worldloom.evaluation.measures import constant_doubt
from worldloom.evaluation.scores import Scores
from worldloom.recipes.reason.results import accuracy

# A model that only slows every object down also beats constant velocity after a hit, by a little.
HIT_ERROR_SHARE = 0.55
NO_TRUTH = (
    "It needs test videos with true masks and collisions, and an encoder that gives the colliding "
    "objects a slot each."
)
NO_IMAGINING = "ALOE's counterfactual answers do not use the predictor."
ANSWER_CLAIMS = (
    "uses_video",
    "beats_chance",
    "imagining_helps",
    "detects_no_interaction",
    "masking_helps_counterfactual",
    "rollout_helps",
)


def _tested(claims: Claims, *names: str) -> list[str]:
    """Those of these floors that the data and the arms allow."""
    return [f"reason.{name}" for name in names if f"reason.{name}" not in claims.left_out]


def _judge_prediction(claims: Claims, results: pd.DataFrame, arm: str) -> None:
    doubt = constant_doubt(results, "predictions", arm)

    def add(
        name: str, metric: str, columns: tuple[str, str], control: str, share: float = 1
    ) -> None:
        ours, other = (Scores.of(results, arm, column) for column in columns)
        other = replace(other, name=control).times(share)
        if ours.values.empty:
            reruns = " It also needs a simulator's reruns." * (name == "counterfactual_rollout")
            claims.left_out[f"reason.{name}"] = NO_TRUTH + reruns
        elif name == "influence_finds_collisions":
            needs = _tested(claims, "beats_copy", "learns_collisions")
            claims.add(f"reason.{name}", metric, "higher", ours, other, doubt=doubt, needs=needs)
        else:
            claims.add(f"reason.{name}", metric, "lower", ours, other, doubt=doubt, kind="floor")

    add("beats_copy", "future slot error", ("future_error", "copy_error"), "copy last slots")
    add(
        "learns_collisions",
        "pixels off after a hit",
        ("hit_error", "hit_error_constant_velocity"),
        "constant velocity",
        HIT_ERROR_SHARE,
    )
    add(
        "counterfactual_rollout",
        "pixels from the rerun",
        ("edited_error", "unedited_error"),
        "unedited rollout",
    )
    add(
        "influence_finds_collisions",
        "AUROC for coming collisions",
        ("influence_auroc", "distance_auroc"),
        "distance alone",
    )


def _judge_answers(claims: Claims, results: pd.DataFrame, arm: str, by_programs: bool) -> None:
    def add(
        name: str,
        measure: str,
        sides: tuple[str, str],
        kind: Kind,
        needs: Sequence[str] = (),
        min_seeds: int = 1,
    ) -> None:
        # Two controls give one answer by design: a guess from words, and no event ever to come.
        models = [
            s for s in sides if s != "question_only" and (s != "no_rollout" or not by_programs)
        ]
        question_type, *unit = measure.split("_")
        outputs = f"{question_type}_choices" if unit else "answers"
        doubt = constant_doubt(results, outputs, *models)
        claims.add(
            f"reason.{name}",
            " ".join([question_type, "accuracy", *unit]),
            "higher",
            accuracy(results, sides[0], measure),
            accuracy(results, sides[1], measure),
            min_seeds,
            doubt,
            kind=kind,
            needs=needs,
        )

    add("uses_video", "descriptive", (arm, "question_only"), "floor")
    claims.add(
        "reason.beats_chance",
        "accuracy per option",
        "higher",
        accuracy(results, arm, "options"),
        accuracy(results, arm, "options", "chance"),
        doubt=constant_doubt(results, "choices", arm),
        kind="floor",
    )
    answers = [*_tested(claims, "uses_video"), "reason.beats_chance"]
    counterfactual = "counterfactual_per_question"
    if by_programs:
        add("imagining_helps", counterfactual, (arm, "no_rollout"), "floor", answers)
        add("detects_no_interaction", counterfactual, ("oc_jepa", "independent"), "floor", answers)
    else:
        claims.left_out["reason.imagining_helps"] = NO_IMAGINING
        claims.left_out["reason.detects_no_interaction"] = NO_IMAGINING
    if arm == "oc_jepa":
        claims.left_out["reason.masking_helps_counterfactual"] = (
            "There is no masked arm named cjepa."
        )
    else:
        needs = answers + _tested(claims, "imagining_helps", "detects_no_interaction")
        sides = arm, "oc_jepa"
        add(
            "masking_helps_counterfactual",
            counterfactual,
            sides,
            "paper",
            needs,
            TRAINING_SEEDS,
        )
    add("rollout_helps", "predictive_per_question", (arm, "no_rollout"), "paper", answers)


def _judge_own(
    claims: Claims, results: pd.DataFrame, own: str, main: str, same_slots: bool
) -> None:
    """A user's arm against copying, and against the main arm."""
    floor = f"reason.{own}.beats_copy"
    claims.add(
        floor,
        "future slot error",
        "lower",
        Scores.of(results, own, "future_error"),
        replace(Scores.of(results, own, "copy_error"), name="copy last slots"),
        doubt=constant_doubt(results, "predictions", own),
        kind="floor",
    )
    in_pixels = not same_slots or not Scores.of(results, own, "pixel_error").values.empty
    column = "pixel_error" if in_pixels else "future_error"
    claims.add(
        f"reason.{own}.beats_{main}",
        "error in pixels" if in_pixels else "future slot error",
        "lower",
        Scores.of(results, own, column),
        Scores.of(results, main, column),
        TRAINING_SEEDS,
        doubt=constant_doubt(results, "predictions", own, main),
        needs=["reason.beats_copy", floor],
    )
    claims.add(
        f"reason.{own}.answers_beat_{main}",
        "counterfactual accuracy per question",
        "higher",
        accuracy(results, own, "counterfactual_per_question"),
        accuracy(results, main, "counterfactual_per_question"),
        TRAINING_SEEDS,
        doubt=constant_doubt(results, "counterfactual_choices", own, main),
        needs=["reason.beats_chance"],
    )


def judge_claims(
    results: pd.DataFrame,
    arm: str,
    no_vqa: str | None,
    by_programs: bool,
    own: Mapping[str, bool] | None = None,
) -> Claims:
    """`arm` is the main one. `by_programs` is false where ALOE gave the answers.

    `own` has the user's other arms, and whether each reads the same slots as the main one.
    """
    claims = Claims()
    _judge_prediction(claims, results, arm)
    if no_vqa:
        claims.left_out |= {f"reason.{name}": no_vqa for name in ANSWER_CLAIMS}
    else:
        _judge_answers(claims, results, arm, by_programs)
    for name, same_slots in (own or {}).items():
        _judge_own(claims, results, name, arm, same_slots)
    return claims
