"""The claims of `cdlam`: first the floors, then what rests on them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import pandas as pd

from worldloom.evaluation.claims import TRAINING_SEEDS, Better, Claims, Kind
from worldloom.evaluation.measures import constant_doubt
from worldloom.evaluation.scores import Scores
from worldloom.recipes.cdlam.paths import (
    FEW_LABELS,
    NO_CLONING,
    NO_COMMANDS,
    NO_POLICIES,
    NO_STAGE_3,
)
from worldloom.recipes.cdlam.results import headline, is_collapsed

PLANTED = "planted"  # the arm with a known defect
LAYERED = "layered"
CONTROLS = ("flow", "features")  # arms whose latents are not trained
LATENT_SHARE = 0.5  # of the error with another pair's z
LEAST_CEILING = 0.7  # the success of a policy that is cloned from true labels
OBJECT_SHARE = 0.5  # of a frozen frame's error
NO_OBJECTS = "The sources have no true tracks of handled objects."
NO_CARRIER = f"The warping world model does not take things up, and there is no arm {LAYERED}."
NO_PLANTED = f"There is no arm named {PLANTED}, with lam.planted_bias, beside the main one."
NO_FEW_LABELS = "It needs actions, and as many training episodes as a count in bridge.few_labels."


@dataclass
class _Judge:
    """`arm` is the main one."""

    results: pd.DataFrame
    arm: str
    claims: Claims = field(default_factory=Claims)

    def scores(self, column: str, arm: str | None = None, name: str | None = None) -> Scores:
        found = Scores.of(self.results, arm or self.arm, column)
        return replace(found, name=name or found.name)

    def doubt(self, *arms: str, videos: bool = True) -> str:
        """Videos are made from latents, so what is wrong with those counts against them too."""
        fallen = " and ".join(arm for arm in arms if is_collapsed(self.results, arm))
        return (
            constant_doubt(self.results, "latents", *arms)
            or (fallen and f"{fallen} collapsed: the latents have one effective dimension.")
            or (constant_doubt(self.results, "videos", *arms) if videos else "")
        )

    def floor(self, id: str, metric: str, column: str, control: Scores, arm: str = "") -> list[str]:
        """Returns the claim's id, if it could be tested."""
        treatment = self.scores(column, arm)
        doubt = self.doubt(treatment.name)
        id = f"cdlam.{id}"
        self.claims.add(id, metric, "lower", treatment, control, doubt=doubt, kind="floor")
        return [] if id in self.claims.left_out else [id]

    def against_baseline(
        self,
        id: str,
        column: str,
        metric: str,
        needs: list[str],
        better: Better = "lower",
        kind: Kind = "paper",
    ) -> None:
        if self.arm == "baseline":
            return self.leave_out("There is no arm but the baseline.", id)
        self.claims.add(
            f"cdlam.{id}",
            metric,
            better,
            self.scores(column),
            self.scores(column, "baseline"),
            TRAINING_SEEDS,
            doubt=self.doubt(self.arm, "baseline", videos=column.endswith("_fdce")),
            kind=kind,
            needs=needs,
        )

    def leave_out(self, reason: str, *ids: str) -> None:
        self.claims.left_out |= {f"cdlam.{id}": reason for id in ids}


def _moves_objects(judge: _Judge, warps: bool) -> list[str]:
    """A world model that only `warps` the first frame does not take things up. The layered arm is
    then tested in its place, and no claim on the main arm rests on this."""
    arm = LAYERED if warps else judge.arm
    condition, stage = headline(judge.results)
    still = judge.scores(f"still_stage{stage}_object_error", name="frozen frame")
    if still.values.empty or arm not in set(judge.results.arm):
        judge.leave_out(NO_OBJECTS if still.values.empty else NO_CARRIER, "moves_objects")
        return []
    half = still.times(OBJECT_SHARE)
    metric = f"Stage {stage} error of the handled object"
    tested = judge.floor("moves_objects", metric, f"{condition}_object_error", half, arm)
    return tested if arm == judge.arm else []


def _lam_uses_latents(judge: _Judge) -> list[str]:
    other = judge.scores("other_z_error", name="another pair's z")
    if other.values.empty:
        judge.leave_out(f"The LAM of {judge.arm} has no decoder here.", "lam_uses_latents")
        return []
    half = other.times(LATENT_SHARE)
    return judge.floor("lam_uses_latents", "the LAM's error on the foreground", "lam_error", half)


def _detects_planted_bias(judge: _Judge, stage: int) -> list[str]:
    """The FDCE that the main claim uses should be worse for latents that carry their scene.

    In Stage 2 a world model learns to discount its own scene, so there they are lent to another.
    The control is the planted training that suffered least. Against their mean, a training that
    suffered far more than the others would widen the interval, and so hide the defect.
    """
    if judge.arm == PLANTED or PLANTED not in set(judge.results.arm):
        judge.leave_out(NO_PLANTED, "detects_planted_bias")
        return []
    metric, column = (
        ("Stage 3 FDCE", "recorded_fdce")
        if stage == 3
        else ("Stage 2 FDCE with another clip's latents", "own_transferred_fdce")
    )
    least_harmed = judge.scores(column, PLANTED).best_seed()
    return judge.floor("detects_planted_bias", metric, column, least_harmed)


def _few_labels(judge: _Judge, needs: list[str]) -> None:
    """The claims are on the mean over the counts, so that none is picked for its verdict."""
    if "few_labels_r2" not in judge.results:
        ids = (f"latents_beat_{control}" for control in CONTROLS)
        return judge.leave_out(NO_FEW_LABELS, "debiasing_helps_few_labels", *ids)
    metric = "R² of actions, from a few labelled episodes"
    judge.against_baseline(
        "debiasing_helps_few_labels", "few_labels_r2", metric, needs, "higher", "ours"
    )
    for control in CONTROLS:
        if control == judge.arm or control not in set(judge.results.arm):
            reason = (
                f"There is no arm `{control}: {{lam: {{system: {control}}}}}` beside the main one."
            )
            judge.leave_out(reason, f"latents_beat_{control}")
        else:
            ours, theirs = (judge.scores("few_labels_r2", arm) for arm in (judge.arm, control))
            doubt = judge.doubt(judge.arm, videos=False)
            judge.claims.add(
                f"cdlam.latents_beat_{control}", metric, "higher", ours, theirs, doubt=doubt
            )


def _helps_policy(judge: _Judge) -> None:
    if (ceiling := judge.scores("true_cloning_success")).values.empty:
        return judge.leave_out(NO_CLONING, "latents_help_policy")
    reached = ceiling.estimate().value
    weak = f"With all true labels the policy succeeds in {reached:.0%}, so this test cannot tell."
    judge.claims.add(
        "cdlam.latents_help_policy",
        "success of a cloned policy",
        "higher",
        judge.scores("cloning_success"),
        judge.scores("few_cloning_success", name=FEW_LABELS),
        doubt=weak if reached < LEAST_CEILING else judge.doubt(judge.arm, videos=False),
    )


def _ranks_policies(judge: _Judge, needs: list[str]) -> None:
    if "rank_correlation" not in judge.results:
        return judge.leave_out(NO_POLICIES, "ranks_policies")
    judge.claims.add(
        "cdlam.ranks_policies",
        "rank correlation with the simulator",
        "higher",
        judge.scores("rank_correlation"),
        judge.scores("other_scene_correlation", name="another scene's outcomes"),
        doubt=judge.doubt(judge.arm),
        needs=needs,
    )


def _own_model(judge: _Judge, own: str, needs: list[str]) -> None:
    """A user's world model against the two floors, and against the main arm."""
    if own not in set(judge.results.arm):
        return judge.leave_out(NO_COMMANDS, f"{own}.beats_still")
    for id, column, name in (
        ("beats_still", "still_stage3_fdce", "frozen frame"),
        ("follows_actions", "shuffled_fdce", "shuffled actions"),
    ):
        control = judge.scores(column, own, name)
        judge.floor(f"{own}.{id}", "Stage 3 FDCE", "recorded_fdce", control, own)
        needs = [*needs, f"cdlam.{own}.{id}"]
    judge.claims.add(
        f"cdlam.{own}.beats_{judge.arm}",
        "Stage 3 FDCE",
        "lower",
        judge.scores("recorded_fdce", own),
        judge.scores("recorded_fdce"),
        TRAINING_SEEDS,
        doubt=constant_doubt(judge.results, "videos", own, judge.arm),
        needs=needs,
    )


def judge_claims(
    results: pd.DataFrame, arm: str, own: Sequence[str] = (), warps: bool = False
) -> Claims:
    """`arm` is the main one, and `own` names the user's. It `warps` if its ACWM is `warping`.

    No claim rests on a floor that needs true tracks, or the planted arm, where there are none.
    """
    judge = _Judge(results, arm)
    condition, stage = headline(results)
    fdce = f"{condition}_fdce"
    metric = f"Stage {stage} FDCE"

    frozen = judge.scores(f"still_stage{stage}_fdce", name="frozen frame")
    judge.floor("beats_still", metric, fdce, frozen)
    moves = follows = ["cdlam.beats_still"]
    if stage == 3:
        shuffled = judge.scores("shuffled_fdce", name="shuffled actions")
        judge.floor("follows_actions", metric, fdce, shuffled)
        follows = [*moves, "cdlam.follows_actions"]
    else:
        judge.leave_out(NO_STAGE_3, "follows_actions", "zero_action")
    objects = _moves_objects(judge, warps)
    sound = _detects_planted_bias(judge, stage) + _lam_uses_latents(judge)
    of_latents = moves + objects + sound
    of_commands = follows + objects + sound

    judge.against_baseline("debiasing_lowers_fdce", fdce, metric, of_commands)
    if stage == 3:
        judge.against_baseline(
            "debiasing_lowers_stage2_fdce", "own_fdce", "Stage 2 FDCE", of_latents
        )
        judge.against_baseline("zero_action", "zero_fdce", "FDCE under zero actions", of_commands)
    transferred = "transferred_fdce" if stage == 3 else "own_transferred_fdce"
    judge.against_baseline(
        "transfer", transferred, f"{metric} with another clip's actions", of_commands
    )
    judge.against_baseline("camera_shift", "camera_shift", "response to a camera shift", of_latents)
    _few_labels(judge, moves + sound)
    _helps_policy(judge)
    _ranks_policies(judge, follows + objects)
    for name in (name for name in own if name != arm):
        _own_model(judge, name, follows)
    return judge.claims
