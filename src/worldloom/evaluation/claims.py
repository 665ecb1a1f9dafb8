"""Claims: paired comparisons on held-out episodes, each with a verdict."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from worldloom.data.store.folders import write_json
from worldloom.evaluation.evidence import Evidence, Rerun, enough_for
from worldloom.evaluation.intervals import Estimate
from worldloom.evaluation.scores import Scores, paired
from worldloom.evaluation.settings import differing, with_values

MIN_EPISODES = 5  # from which intervals held their coverage in benchmarks/interval_coverage.py
TRAINING_SEEDS = 3  # for a verdict on two trained arms: training noise alone can open a gap
# A difference within its margin counts as no change. They are fixed here, before any result.
MARGIN_OF_SHARES = 0.05
MARGIN_OF_OTHERS = 0.1  # of the control's score
ONE_SEED = "Training variance is not covered."
SYSTEM = "the system"  # starts the entry of `ours` for an arm's world model

Better = Literal["lower", "higher"]
Kind = Literal["floor", "paper", "ours"]
Verdict = Literal["supported", "refuted", "inconclusive"]
Cause = Literal["", "test", "model", "floor", "episodes", "seeds", "interval"]
Systems = Mapping[str, list[str]]  # by arm, those that it runs and that are not the paper's


@dataclass(frozen=True)
class Side:
    name: str
    value: float


@dataclass(frozen=True)
class Claim:
    """`difference` is treatment minus control, bounded at 95% by `low` and `high`.

    `needs` has the ids of the floors that it rests on. `paper` has the paper's figures, where they
    may stand beside these, and `ours` what its arms run that is not the paper's. `cause` is why it
    is inconclusive. docs/claims.md describes the fields after that. Older files lack those from
    `kind` on.
    """

    id: str
    metric: str
    better: Better
    treatment: Side
    control: Side
    difference: float
    low: float | None
    high: float | None
    n: int
    seeds: int
    verdict: Verdict
    note: str
    kind: Kind | None = None
    needs: list[str] = field(default_factory=list)
    paper: str = ""
    ours: dict[str, list[str]] = field(default_factory=dict)
    cause: Cause = ""
    no_change_beyond: float | None = None
    to_settle: Evidence | None = None
    paper_effect: float | None = None
    excludes_paper_effect: bool | None = None
    control_share: float = 1

    @property
    def plain_control(self) -> Side:
        """The control's own score, where the treatment must beat a share of it."""
        name = self.control.name.removesuffix(f" times {self.control_share}")
        return Side(name, self.control.value / self.control_share)

    @property
    def on_our_system(self) -> bool:
        """Whether either side's world model is ours or a user's. Its encoder does not count."""
        return any(name.startswith(SYSTEM) for own in self.ours.values() for name in own)

    @property
    def interval(self) -> Estimate:
        return Estimate(self.difference, self.low, self.high)

    @property
    def sign(self) -> int:
        """What turns a difference into a gain."""
        return 1 if self.better == "higher" else -1

    @property
    def gains(self) -> list[float]:
        """The least and the most that the treatment may gain. A loss is below 0."""
        return sorted(self.sign * (end or 0) for end in (self.low, self.high))

    @property
    def is_no_change(self) -> bool:
        return self.verdict == "inconclusive" and self.no_change_beyond is not None

    def amount(self, difference: float, spec: str = "g") -> str:
        """A difference in words, such as "2.5 points"."""
        scale, unit = (100, " points") if is_share(self.metric) else (1, "")
        return f"{float(f'{scale * difference:.3g}'):{spec}}{unit}"


def parse_claims(records: Iterable[dict[str, Any]]) -> list[Claim]:
    """The claims in the contents of a claims.json."""
    claims = []
    for record in records:
        parts: dict[str, Any] = {side: Side(**record[side]) for side in ("treatment", "control")}
        if record.get("to_settle"):
            parts["to_settle"] = Evidence(**record["to_settle"])
        claims.append(Claim(**record | parts))
    return claims


def floor_doubt(needs: Iterable[str], verdicts: Mapping[str, Verdict]) -> str:
    """A sentence for each needed floor that is not supported."""
    return " ".join(
        f"It rests on the floor {floor}, which "
        + (f"is {verdicts[floor]}." if floor in verdicts else "was not tested.")
        for floor in needs
        if verdicts.get(floor) != "supported"
    )


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def not_the_papers(ours: Systems) -> str:
    """A sentence for each set of arms that run the same systems."""
    arms: dict[tuple[str, ...], list[str]] = {}
    for arm, systems in ours.items():
        arms.setdefault(tuple(systems), []).append(arm)
    return " ".join(
        f"The arm{'s' * (len(own) > 1)} {_listed(own)} run{'s' * (len(own) == 1)} "
        f"{_listed(list(systems))}, which {'are' if systems[1:] else 'is'} not the paper's."
        for systems, own in arms.items()
        if systems
    )


def _credited(claim: Claim, ours: Systems) -> Claim:
    """A claim is the paper's only where it is judged on the paper's models."""
    sides = claim.treatment.name, claim.control.name
    claim = replace(claim, ours={arm: ours[arm] for arm in sides if ours.get(arm)})
    if claim.ours and claim.kind == "paper":
        return replace(
            claim, kind="ours", note=f"{claim.note} {not_the_papers(claim.ours)}".strip()
        )
    return claim


def _with_fixed(claim: Claim, fixed: Collection[str]) -> Claim:
    """Seeds that all run one checkpoint say nothing of how its training varies."""
    arms = [side.name for side in (claim.treatment, claim.control) if side.name in fixed]
    if not arms or claim.seeds == 1:
        return claim
    note = f"Every seed of {_listed(arms)} runs one checkpoint, so its training"
    return replace(claim, note=f"{claim.note} {note} variance is not covered.".strip())


def is_share(metric: str) -> bool:
    """Whether people quote it in percent."""
    return bool(re.search(r"accuracy|success|%", metric))


def _bounds(claim: Claim) -> str:
    """What the interval says, whether or not there may be a verdict."""
    worst, best = claim.gains
    if worst > 0 or best < 0:
        least, most = map(claim.amount, sorted([abs(worst), abs(best)]))
        effect = "gain" if worst > 0 else "loss"
        return f"These runs show a {effect} of {least.removesuffix(' points')} to {most}."
    gain, loss = (claim.amount(float(f"{abs(end):.2g}")) for end in (best, worst))
    return f"The interval leaves open a gain of up to {gain}, or a loss of up to {loss}."


def judge(
    id: str,
    metric: str,
    better: Better,
    treatment: Scores,
    control: Scores,
    min_seeds: int = 1,
    doubt: str = "",
    widening: float = 1,
    kind: Kind = "ours",
) -> Claim:
    """Compare two systems that were scored on the same episodes with the same seeds.

    A `doubt`, such as a collapsed model, makes the claim inconclusive, as do tests that differ.
    `widening` is that of the claim's table.
    """
    mean = treatment.minus(control)
    difference = mean.interval(widening)
    ours, theirs = (Side(side.name, side.estimate().value) for side in (treatment, control))
    margin = MARGIN_OF_OTHERS * abs(theirs.value)
    both = np.concatenate([treatment.values, control.values])
    if is_share(metric) and ((both >= 0) & (both <= 1)).all():
        difference, margin = difference.within(-1, 1), MARGIN_OF_SHARES
    claim = Claim(
        id, metric, better, ours, theirs, difference.value, difference.low, difference.high,
        mean.episodes, mean.seeds, "inconclusive", "", kind, control_share=control.share,
    )  # fmt: skip

    if changed := differing({side.name: side.settings for side in (treatment, control)}):
        note = f"The two had different tests ({with_values(changed)}). {doubt}".strip()
        return replace(claim, cause="test", note=note)
    if doubt:
        return replace(claim, cause="model", note=doubt)
    if mean.episodes < MIN_EPISODES or mean.seeds < min_seeds:
        few = mean.episodes < MIN_EPISODES
        least = Evidence(max(min_seeds, mean.seeds), max(MIN_EPISODES, mean.episodes))
        note = "There is too little data." if few else _bounds(claim)
        return replace(claim, cause="episodes" if few else "seeds", note=note, to_settle=least)

    worst, best = claim.gains
    if kind != "floor" and max(-worst, best) <= margin:
        claim = replace(claim, no_change_beyond=margin)
    caveat = ONE_SEED * (mean.seeds == 1)
    small = f"There is no change beyond {claim.amount(margin)}. {_bounds(claim)} {caveat}".strip()
    if worst > 0 or best < 0:
        note = caveat if claim.no_change_beyond is None else small
        return replace(claim, verdict="supported" if worst > 0 else "refuted", note=note)
    if claim.no_change_beyond is not None:
        return replace(claim, cause="interval", note=small)
    # An interval settles it by leaving out 0, or by lying within the margin.
    half_width = max(abs(mean.value), (kind != "floor") * (margin - abs(mean.value)))
    return replace(
        claim,
        cause="interval",
        note=f"{_bounds(claim)} {caveat}".strip(),
        to_settle=enough_for(mean, half_width, widening),
    )


def advice(claim: Claim) -> str:
    """A sentence on what would settle it, if anything is known to."""
    if not (wanted := claim.to_settle):
        return ""
    more = wanted.in_words(claim.seeds, claim.n)
    says = (
        f"About {more} would settle it" if claim.cause == "interval" else f"A verdict needs {more}"
    )
    return f"{says}: {wanted.command}" if wanted.command else f"{says}."


def _advised(claim: Claim, rerun: Rerun | None) -> Claim:
    if claim.to_settle and rerun:
        command = rerun.command(claim.to_settle, claim.seeds, claim.n)
        claim = replace(claim, to_settle=replace(claim.to_settle, command=command))
    return replace(claim, note=f"{claim.note} {advice(claim)}".strip())


def _beside_paper(claim: Claim, figures: tuple[float, float] | None) -> Claim:
    """The paper's `figures` are in percent, or else in units that only their ratio carries over."""
    if not figures or claim.on_our_system or claim.cause not in ("", "interval"):
        return claim
    treatment, control = figures
    effect = (treatment - control) * (
        0.01 if is_share(claim.metric) else claim.control.value / control
    )
    excluded = not (claim.low or 0) <= effect <= (claim.high or 0)
    note = f" The interval excludes the paper's effect of {claim.amount(effect, '+g')}." * excluded
    return replace(
        claim, paper_effect=effect, excludes_paper_effect=excluded, note=(claim.note + note).strip()
    )


@dataclass
class Claims:
    """A recipe's claims, and by id the reason for each one that its data cannot test.

    `settled` are claims that were judged elsewhere, which these may rest on. No claim on an arm
    that runs a system of `ours` is the paper's. The `fixed` arms evaluate a checkpoint, and do not
    train it. `reported` has the paper's figures for a claim's treatment and control, by its id.
    """

    left_out: dict[str, str] = field(default_factory=dict)
    settled: list[Claim] = field(default_factory=list)
    rerun: Rerun | None = None
    ours: Systems = field(default_factory=dict)
    fixed: Collection[str] = ()
    reported: dict[str, tuple[float, float]] = field(default_factory=dict)
    _added: list[Claim] = field(default_factory=list, init=False)

    def add(
        self,
        id: str,
        metric: str,
        better: Better,
        treatment: Scores,
        control: Scores,
        min_seeds: int = 1,
        doubt: str = "",
        *,
        kind: Kind = "ours",
        needs: Iterable[str] = (),
        widening: float = 1,
    ) -> None:
        """Judge on the episodes that both sides have a score for, and note any others."""
        treatment, control, unscored = paired(treatment, control)
        lacking = [scores.name for scores in (treatment, control) if scores.values.empty]
        if lacking:
            self.left_out[id] = f"There is no {metric} for {' or '.join(lacking)}."
        else:
            claim = judge(id, metric, better, treatment, control, min_seeds, doubt, widening, kind)
            more = f" {unscored} more episode(s) lack a score on one side." if unscored else ""
            self._added.append(replace(claim, note=(claim.note + more).strip(), needs=list(needs)))

    @property
    def judged(self) -> list[Claim]:
        """The claims that were added. Each is inconclusive while a floor under it does not hold."""
        verdicts = {claim.id: claim.verdict for claim in (*self.settled, *self._added)}
        # A floor that loses its verdict takes those above it along, so go round until none falls.
        while fallen := [
            claim.id
            for claim in self._added
            if verdicts[claim.id] != "inconclusive" and floor_doubt(claim.needs, verdicts)
        ]:
            verdicts.update(dict.fromkeys(fallen, "inconclusive"))

        def finished(claim: Claim) -> Claim:
            if doubt := floor_doubt(claim.needs, verdicts):
                kept = claim.note if claim.no_change_beyond is None else _bounds(claim)
                claim = replace(
                    claim, verdict="inconclusive", note=f"{doubt} {kept}".strip(),
                    cause="model" if claim.cause == "model" else "floor",
                    no_change_beyond=None,
                    to_settle=None if claim.cause == "interval" else claim.to_settle,
                )  # fmt: skip
            claim = _credited(_with_fixed(claim, self.fixed), self.ours)
            return _advised(_beside_paper(claim, self.reported.get(claim.id)), self.rerun)

        return list(map(finished, self._added))

    def write(self, folder: Path, papers: Mapping[str, str] | None = None) -> None:
        """`papers` has the figures to quote, by a claim's id, beside the paper's own models."""
        quoted = (
            claim if claim.ours else replace(claim, paper=(papers or {}).get(claim.id, ""))
            for claim in self.judged
        )
        write_json(folder / "claims.json", list(map(asdict, quoted)))
        write_json(folder / "claims_left_out.json", self.left_out)
