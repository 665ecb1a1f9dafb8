"""Claims on a page: first as questions with plain answers, and then with their intervals drawn."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from worldloom.data.store.folders import read_json
from worldloom.evaluation.claims import (
    MIN_EPISODES,
    ONE_SEED,
    Claim,
    Side,
    is_share,
    not_the_papers,
    parse_claims,
)
from worldloom.report.page import Part, with_interval
from worldloom.report.tables import DRAWN, Bar, Remark, Table

HEADER = ["claim", "model", "control", "difference", DRAWN, "verdict"]
ANSWERED = 6  # claims under one heading of an opening
WHOSE = {False: "With the published models", True: "With our own models, or yours"}
NO_CHANGE, TOO_LITTLE_DATA = "no change", "too little data"
# A model is broken once its gain over a floor's control is known to be under this: 10 points, or
# a tenth of the control's score.
WORTHWHILE = 0.1


def _figure(claim: Claim, side: Side) -> str:
    return f"{100 * side.value:.1f}%" if is_share(claim.metric) else f"{side.value:.3g}"


def _side(claim: Claim, side: Side) -> str:
    return f"{_figure(claim, side)} ({side.name})"


def _control(claim: Claim) -> str:
    bar = f"; must beat {_figure(claim, claim.control)}" * (claim.control_share != 1)
    return _side(claim, claim.plain_control) + bar


def _note(claim: Claim) -> str:
    return " ".join(claim.note.replace(ONE_SEED, "").split())


def _reach(claim: Claim) -> float:
    return max(abs(x or 0) for x in (claim.difference, claim.low, claim.high))


def bar_of(claim: Claim, scale: Iterable[Claim] = ()) -> Bar:
    """Its interval, with better to the right. It shares its scale with the claims in `scale`."""
    reach = max(map(_reach, [claim, *scale])) or 1
    ends = (claim.difference if x is None else x for x in (claim.low, claim.high))
    low, high = sorted(claim.sign * x / reach for x in ends)
    return Bar(low, claim.sign * claim.difference / reach, high, claim.verdict)


def lacks_data(floor: Claim) -> bool:
    """Whether a floor is open only for want of evidence, so that its model may well work."""
    if floor.verdict != "inconclusive" or floor.cause in ("test", "model", "floor"):
        return False
    worthwhile = WORTHWHILE * (1 if is_share(floor.metric) else abs(floor.control.value))
    return floor.n < MIN_EPISODES or floor.gains[1] >= worthwhile


def _is_broken(floor: Claim) -> bool:
    unsettled = floor.verdict == "supported" or floor.cause in ("test", "floor")
    return not (unsettled or lacks_data(floor))


def difference_of(claim: Claim) -> str:
    return with_interval(
        claim.interval, *(("+.1f", 100) if is_share(claim.metric) else ("+.3f", 1))
    )


def verdict_of(claim: Claim) -> str:
    if claim.kind == "floor" and lacks_data(claim):
        return TOO_LITTLE_DATA
    return NO_CHANGE if claim.is_no_change else claim.verdict


def _falls_short_of_paper(claim: Claim) -> bool:
    """Whether the most that it may gain is less than the paper gains."""
    return claim.paper_effect is not None and claim.sign * claim.paper_effect > claim.gains[1]


def answer_to(claim: Claim) -> str:
    """The verdict in words, the figures behind it, and what they say of the paper's."""
    margin = claim.amount(claim.no_change_beyond or 0)
    if claim.is_no_change:
        verdict = f"It makes no difference beyond {margin}."
    elif claim.verdict == "inconclusive" and _falls_short_of_paper(claim):
        verdict = "If at all, by less than in the paper."
    elif claim.verdict == "inconclusive":
        verdict = "These runs cannot tell."
    elif claim.verdict == "refuted" and claim.control_share != 1:
        verdict = "No."  # it missed a margin, and may still beat the control
    else:
        verdict = "Yes" if claim.verdict == "supported" else "No, it does worse"
        verdict += f", though by less than {margin}." if claim.no_change_beyond else "."
    ours, control = (
        f"{_figure(claim, side)} for {side.name}" for side in (claim.treatment, claim.plain_control)
    )
    ruled_out = (
        f" That rules out the paper's effect of {claim.amount(claim.paper_effect or 0, '+g')}."
    )
    figures = f"{claim.metric[0].upper()}{claim.metric[1:]}: {ours}, against {control}."
    return f"{verdict} {figures}" + ruled_out * bool(claim.excludes_paper_effect)


def floor_warnings(claims: Iterable[Claim]) -> list[str]:
    """A warning for each floor that is not supported."""
    return [
        f"The floor {claim.id} "
        + (f"has {TOO_LITTLE_DATA} for a verdict" if lacks_data(claim) else f"is {claim.verdict}")
        + f", so no claim that rests on it gets one. Its {claim.metric} is "
        f"{_side(claim, claim.treatment)}, against {_control(claim)}. {_note(claim)}"
        for claim in claims
        if claim.kind == "floor" and claim.verdict != "supported"
    ]


@dataclass(frozen=True)
class Findings:
    """`questions` has the one that each claim answers, by its id."""

    claims: Sequence[Claim]
    left_out: Mapping[str, str] = field(default_factory=dict)
    questions: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def read(cls, folders: Iterable[Path], questions: Mapping[str, str]) -> "Findings":
        """What these recipes' `eval` stages wrote."""
        claims: list[Claim] = []
        left_out: dict[str, str] = {}
        for folder in folders:
            claims += parse_claims(read_json(folder / "claims.json"))
            left_out |= read_json(folder / "claims_left_out.json")
        return cls(claims, left_out, questions)

    @property
    def floors(self) -> list[Claim]:
        return [claim for claim in self.claims if claim.kind == "floor"]

    @property
    def others(self) -> list[Claim]:
        return [claim for claim in self.claims if claim.kind != "floor"]

    def _question(self, claim: Claim) -> str:
        usual = f"Does {claim.treatment.name} beat {claim.plain_control.name}?"
        return self.questions.get(claim.id, usual)

    def _whether_they_work(self) -> str:
        floors = self.floors
        failed = [claim for claim in floors if claim.verdict != "supported"]
        if not floors:
            return "No floor was tested, so it is not known whether the models work."
        if failed:
            count = f"{len(failed)} of their {len(floors)} floor{'s' * (len(floors) > 1)}"
            if any(map(lacks_data, failed)) and not any(map(_is_broken, failed)):
                return f"There is {TOO_LITTLE_DATA} to tell whether the models work, by {count}."
            return f"The models are not shown to work, since they do not pass {count}."
        # Not "the models": an arm without a floor, such as the published PRM, may well not work.
        tested = ", ".join(dict.fromkeys(claim.treatment.name for claim in floors))
        return (
            f"Every floor is passed, so these models work: {tested}. "
            "A floor is a test against a trivial control."
        )

    def opening(self) -> Part:
        """Whether the models work, and then what was found with the papers' models and with ours.

        Of the floors, it tells of those that fail, or else of the first that `questions` lists.
        """
        listed = list(self.questions)
        floors = [claim for claim in self.floors if claim.verdict != "supported"] or sorted(
            self.floors, key=lambda c: listed.index(c.id) if c.id in listed else len(listed)
        )[:1]
        others = sorted(
            self.others, key=lambda c: (c.paper_effect is None, verdict_of(c) == "inconclusive")
        )
        answers: dict[str, list[Remark]] = {}
        for ours, heading in WHOSE.items():
            claims = [claim for claim in (*floors, *others) if claim.on_our_system == ours]
            found = [Remark(self._question(claim), answer_to(claim)) for claim in claims[:ANSWERED]]
            if more := len(claims[ANSWERED:]):
                found.append(Remark("", f"The tables below have {more} more."))
            answers |= {heading: found} if found else {}
        whose = not_the_papers({a: own for claim in self.claims for a, own in claim.ours.items()})
        return Part("", [self._whether_they_work()], answers=answers, notes=[whose] * bool(whose))

    def _row(self, claim: Claim) -> list[object]:
        seeds = f"{claim.seeds} seed{'s' * (claim.seeds != 1)}"
        about = [
            f"{claim.id}: {claim.metric}; {claim.n} episodes, {seeds}.",
            _note(claim),
            "This is not the paper's model." * (claim.on_our_system and claim.kind == "floor"),
            claim.paper,
        ]
        return [
            Remark(self._question(claim), " ".join(filter(None, about))),
            _side(claim, claim.treatment),
            _control(claim),
            difference_of(claim),
            bar_of(claim),
            verdict_of(claim),
        ]

    def _tables(self, claims: Sequence[Claim]) -> list[Table]:
        """The published models' claims come first."""
        rows = map(self._row, sorted(claims, key=lambda claim: claim.on_our_system))
        return [Table(HEADER, list(rows), stacks=True)] if claims else []

    def parts(self) -> list[Part]:
        """The floors, and apart from them the other claims."""
        floors = [
            "Each sets a model against a trivial control or a planted defect, in a paired test "
            "with a 95% interval."
            + " A model that fails one is broken."
            * any(map(_is_broken, self.floors))
        ]
        if any(claim.seeds == 1 for claim in self.claims):
            floors.append("With one seed, training variance is not covered.")
        others = ["These are reported whichever way they fall."]
        if any(claim.paper for claim in self.others):
            others[0] += " The papers' data and scale differ from ours, and so do their figures."
        left_out = [f"{name} is left out. {reason}" for name, reason in self.left_out.items()]
        return [
            Part("Floors", floors, self._tables(self.floors), warnings=floor_warnings(self.claims)),
            *([Part("Claims", others, self._tables(self.others))] if self.others else []),
            *([Part("Not tested", left_out)] if left_out else []),
        ]
