"""The claims of `prm`: first the floors, then what rests on them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from worldloom.data.worlds.atari_memory import PLAYER
from worldloom.evaluation.claims import TRAINING_SEEDS, Better, Claims, Kind
from worldloom.evaluation.horizons import FLOOR_STEP, PIXEL_STEP
from worldloom.evaluation.scores import Scores
from worldloom.recipes.prm.results import OpenLoop

RSSM_MARGIN = 1.1  # an error up to this many times the RSSM's counts as matching it
IN_LATENTS = ["prm.beats_copy", "prm.uses_actions"]
IN_STATE = ["prm.follows_player", "prm.actions_move_player"]
CONTROLS = {"copy": "copy first frame", "shuffled": "other actions", "still": "staying still"}
NO_STATE = "The player's position is not known in these games. See docs/prm.md."
NO_GOALS = "It needs prm.steering, and built-in play of an Atari game with known addresses."


@dataclass
class _Judge:
    found: OpenLoop
    claims: Claims = field(default_factory=Claims)

    def add(
        self, name: str, metric: str, sides: Sequence[Scores], kind: Kind = "paper",
        needs: Sequence[str] = (), better: Better = "lower", doubt: str = "",
    ) -> None:  # fmt: skip
        """Two arms need several training seeds, and an arm and its control only one."""
        seeds = 1 if sides[1].name in (*CONTROLS.values(), "random actions") else TRAINING_SEEDS
        first, second = sides
        self.claims.add(
            f"prm.{name}", metric, better, first, second, seeds, doubt, kind=kind, needs=needs
        )

    def collapse(self, *arms: str) -> str:
        fallen = " and ".join(arm for arm in arms if self.found.collapsed(arm))
        return f"{fallen} collapsed: the latents are nearly constant." if fallen else ""

    def against(
        self, control: str, arm: str, score: str, step: int, group: str = "known"
    ) -> tuple[Scores, Scores]:
        own, other = (self.found.at(step, arm, group, name, score) for name in ("model", control))
        return own, replace(other, name=CONTROLS[control])

    def between(self, score: str, step: int, *arms: str) -> list[Scores]:
        return [self.found.at(step, arm, "known", "model", score) for arm in arms]


def _in_latents(judge: _Judge, own: Sequence[str]) -> None:
    """What any play can test. A collapsed model has the lowest errors, and wins nothing."""
    main, metric = judge.found.main, f"cosine error at step {FLOOR_STEP}"
    floors = [("beats_copy", main, "copy"), ("uses_actions", main, "shuffled")]
    for name, arm, control in floors + [(f"{arm}.beats_copy", arm, "copy") for arm in own]:
        sides = judge.against(control, arm, "cosine", FLOOR_STEP)
        judge.add(name, metric, sides, "floor", doubt=judge.collapse(arm))
    # Here the control's collapse is what is claimed, so only the treatment's counts against it.
    judge.add(
        "stop_gradient_prevents_collapse",
        "latent spread",
        judge.between("spread", 1, "prm", "no_stop_gradient"),
        needs=IN_LATENTS[:1],
        better="higher",
        doubt=judge.collapse("prm"),
    )
    judge.add(
        "action_query_decodes_better",
        f"decoded L2 at step {PIXEL_STEP}",
        judge.between("l2", PIXEL_STEP, main, "self_attention"),
        needs=IN_LATENTS,
        doubt=judge.collapse(main, "self_attention"),
    )


def _in_state(judge: _Judge, own: Sequence[str]) -> None:
    main, step = judge.found.main, judge.found.state_step
    metric = f"the player's error at step {step}, over staying still's"

    def beats(name: str, arm: str, kind: Kind = "floor", control: str = "still") -> None:
        judge.add(name, metric, judge.against(control, arm, PLAYER, step), kind)

    beats("follows_player", main)
    beats("actions_move_player", main, control="shuffled")
    beats("published_beats_still", "prm", "paper")
    judge.add(
        "generalises",
        f"the player's error at step {FLOOR_STEP} in unseen games",
        judge.against("still", main, PLAYER, FLOOR_STEP, "unseen"),
        needs=IN_STATE[:1],
    )
    sides = judge.between(PLAYER, step, main, "self_attention")
    judge.add("action_query_helps", metric, sides, needs=IN_STATE)

    ours, rssm = judge.between(PLAYER, step, main, "rssm")
    if "rssm" in judge.found.arms:  # to match one that has learned nothing would say nothing
        beats("rssm_beats_copy", "rssm")
        rssm = rssm.times(RSSM_MARGIN)
    judge.add("matches_rssm", metric, (ours, rssm), needs=[*IN_STATE, "prm.rssm_beats_copy"])

    for arm in own:
        beats(f"{arm}.follows_player", arm)
        sides, needs = judge.between(PLAYER, step, arm, main), [f"prm.{arm}.follows_player"]
        judge.add(f"{arm}.beats_{main}", metric, sides, "ours", IN_STATE[:1] + needs)


def judge_claims(found: OpenLoop, own: Sequence[str] = ()) -> Claims:
    """`own` names the arms that run a user's class."""
    judge, own = _Judge(found), [arm for arm in own if arm != found.main]
    if found.has(PLAYER):
        _in_state(judge, own)
    else:
        names = "follows_player", "generalises", "action_query_helps", "matches_rssm"
        judge.claims.left_out |= {f"prm.{name}": NO_STATE for name in names}
    _in_latents(judge, own)
    if found.trials.empty:
        judge.claims.left_out["prm.steers_player"] = NO_GOALS
    else:
        chance = replace(found.steered(found.main, "random_success"), name="random actions")
        sides = found.steered(found.main), chance
        judge.add("steers_player", "success in reaching a goal", sides, "ours", IN_STATE, "higher")
    return judge.claims
