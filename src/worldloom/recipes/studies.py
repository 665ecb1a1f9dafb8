"""A study's page: its tables from `papers.yaml`, and one arm against itself under other seeds."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations

import pandas as pd

from worldloom.evaluation.claims import (
    ONE_SEED,
    TRAINING_SEEDS,
    Better,
    Claim,
    Claims,
    advice,
    floor_doubt,
    not_the_papers,
)
from worldloom.evaluation.measures import constant_doubt
from worldloom.evaluation.scores import Scores, table_widening
from worldloom.evaluation.settings import unlike_tests
from worldloom.pipeline.arms import TWIN
from worldloom.recipes.papers import Column, Row, StudyTable, may_quote, ours_in, read_papers
from worldloom.recipes.runs import scores_of
from worldloom.report.findings import NO_CHANGE, Findings, bar_of, floor_warnings
from worldloom.report.page import Figure, Part, in_range, percent, with_interval
from worldloom.report.pictures import line_chart
from worldloom.report.tables import DRAWN, Table

VERDICTS = {"supported": "better", "refuted": "worse", "inconclusive": "inconclusive"}
PAPERS_OWN = "the paper's own models"
NOT_QUOTED = "These results are not from the paper's task or data, so its figures are left out."


@dataclass(frozen=True)
class _Arms:
    """A study's results. Its `arms` share what they say of the spread between seeds."""

    results: pd.DataFrame
    arms: Sequence[str]
    _scores: dict[str, dict[str, Scores]] = field(default_factory=dict)

    def scores(self, arm: str, score: str) -> Scores:
        if score not in self._scores:
            alone = {name: scores_of(self.results, name, score) for name in self.arms}
            self._scores[score] = {name: own.among(alone.values()) for name, own in alone.items()}
        return self._scores[score][arm]


def _verdict(claim: Claim) -> str:
    return NO_CHANGE if claim.is_no_change else VERDICTS[claim.verdict]


def one_seed_verdicts(arm: Scores, twin: Scores, better: Better) -> tuple[int, int]:
    """Of all pairs of single runs: how many get a verdict from their episodes, and their number."""
    runs = [
        replace(scores, values=scores.values[[seed]].set_axis([0], axis=1), peers=())
        for scores in (arm, twin)
        for seed in scores.values
    ]
    claims = Claims()
    for number, pair in enumerate(combinations(runs, 2)):
        claims.add(str(number), "", better, *pair)
    return sum(claim.verdict != "inconclusive" for claim in claims.judged), len(claims.judged)


def noise_parts(found: _Arms, columns: Mapping[str, Column]) -> list[Part]:
    """For each twin in the results, a row for each score. It is judged as the study's rows are."""
    pairs = [
        (column, found.scores(twin, name), found.scores(twin.removesuffix(TWIN), name))
        for twin in found.arms
        if twin.endswith(TWIN) and twin.removesuffix(TWIN) in found.arms
        for name, column in columns.items()
    ]
    widening = table_widening((again, first) for _, again, first in pairs)
    rows = []
    for column, again, first in pairs:
        claims = Claims()
        better = column.better or "lower"
        claims.add("", column.title, better, again, first, TRAINING_SEEDS, widening=widening)
        for claim in claims.judged:
            rows.append([
                f"{first.name}: {column.title}",
                with_interval(claim.interval, f"+{column.format}", 100 if column.percent else 1),
                bar_of(claim),
                _verdict(claim),
                "{} of {}".format(*one_seed_verdicts(first, again, claim.better)),
            ])  # fmt: skip
    header = ["", "difference", DRAWN, "verdict", "pairs of single runs with a verdict"]
    text = [
        "The same arm, trained again under other seeds, so any difference is noise. The last "
        "column shows how often two single runs would be called different, from their episodes."
    ]
    return [Part("Noise", text, [Table(header, rows)])] if rows else []


def _cell(found: _Arms, arm: str, name: str, column: Column) -> str:
    if column.better:
        scores = found.scores(arm, name)
        shown = percent if column.percent else with_interval
        if scores.values.empty:
            return ""
        return shown(in_range(scores.estimate(), name), column.format)
    results = found.results
    values = results[name][results.arm == arm].dropna() if name in results else pd.Series()
    if values.empty or isinstance(values.iloc[0], str):
        return "".join(values[:1])
    return format(values.mean(), column.format)


def _pairs(found: _Arms, table: StudyTable, study: str) -> dict[str, tuple[Scores, Scores]]:
    """By a claim's id, a row's scores in the first column and its control's, if both were run."""
    name = table.columns[0]
    return {
        f"{study}.{row.arm}_beats_{control}.{name}": (
            found.scores(row.arm, name),
            found.scores(control, name),
        )
        for row in table.rows
        if (control := row.control or table.control) and control != row.arm
        if {row.arm, control} <= set(found.arms)
    }


def _add_claims(
    found: _Arms, tables: list[StudyTable], columns: dict[str, Column], claims: Claims, study: str
) -> None:
    """One for each comparison. One that two tables have takes the wider of their intervals."""
    widenings: dict[str, float] = {}
    for pairs in (_pairs(found, table, study) for table in tables):
        widening = table_widening(pairs.values())
        widenings |= {id: max(widening, widenings.get(id, 1)) for id in pairs}
    for table in tables:
        name = table.columns[0]
        lead = columns[name]
        figures = {row.arm: row.paper[name] for row in table.rows if name in row.paper}
        for id, sides in _pairs(found, table, study).items():
            if id not in widenings:
                continue
            arm, control = (side.name for side in sides)
            quoted = {arm, control} <= figures.keys()
            if quoted and may_quote(found.results):
                theirs, their_control = (float(figures[a].split()[0]) for a in (arm, control))
                claims.reported[id] = theirs, their_control
            claims.add(
                id,
                lead.title,
                lead.better or "lower",
                *sides,
                min_seeds=TRAINING_SEEDS,
                doubt=constant_doubt(found.results, lead.outputs, arm, control),
                kind="paper" if quoted else "ours",
                needs=lead.floors(claims.settled, claims.ours, arm, control),
                widening=widenings.pop(id),
            )


def _comparison(
    arm: str, judged: dict[str, Claim], labels: Mapping[str, str], lead: Column
) -> list[object]:
    """The row's control, difference and verdict. A table's intervals are drawn on one scale."""
    if arm not in judged:
        return [""] * 4
    claim = judged[arm]
    return [
        labels.get(claim.control.name, claim.control.name),
        with_interval(claim.interval, f"+{lead.format}", 100 if lead.percent else 1),
        bar_of(claim, judged.values()),
        _verdict(claim),
    ]


def _remarks(judged: dict[str, Claim], labels: Mapping[str, str], claims: Claims) -> list[str]:
    """What the rows' verdicts leave unsaid: why one has none, and what the interval rules out."""
    floors = {claim.id: claim.verdict for claim in claims.settled}
    rows_by_remark: dict[str, list[str]] = {}
    for arm, claim in judged.items():
        remarks = [claim.note if claim.cause == "model" else floor_doubt(claim.needs, floors)]
        if claim.is_no_change:
            remarks.append(
                f"There is no change beyond {claim.amount(claim.no_change_beyond or 0)}."
            )
        if claim.excludes_paper_effect:
            effect = claim.amount(claim.paper_effect or 0, "+g")
            remarks.append(f"The interval excludes the paper's effect of {effect}.")
        for remark in filter(None, [*remarks, advice(claim)]):
            rows_by_remark.setdefault(remark, []).append(f'"{labels[arm]}"')
    return [f"{', '.join(rows)}: {remark}" for remark, rows in rows_by_remark.items()]


def _unshared(found: _Arms, judged: dict[str, Claim], score: str) -> list[str]:
    """On each row that was scored on other episodes than its control, as on fewer games."""
    return [
        f"The figures of {arm} and {claim.control.name} cover different episodes. Their difference "
        f"is on the {claim.n} that both have."
        for arm, claim in judged.items()
        if any(len(found.scores(a, score).values) > claim.n for a in (arm, claim.control.name))
    ]


def _papers_table(rows: list[Row], table: StudyTable, columns: dict[str, Column]) -> list[Table]:
    """For rows of ours, beside which the paper's figures would seem to be of the same model."""
    names = [name for name in table.columns if any(name in row.paper for row in rows)]
    cells = [
        [row.label, *(row.paper.get(name, "") for name in names)]
        for row in rows
        if row.paper.keys() & set(names)
    ]
    return [Table([PAPERS_OWN, *(columns[name].title for name in names)], cells)] if cells else []


def table_part(
    found: _Arms, table: StudyTable, columns: dict[str, Column], claims: Claims, study: str
) -> Part:
    """Rows whose arm was not run are left out."""
    results = found.results
    rows = [row for row in table.rows if row.arm in found.arms]
    labels = {row.arm: row.label for row in rows}
    ours = {row.arm: claims.ours[row.arm] for row in rows if claims.ours.get(row.arm)}
    figures = {row.arm: row.paper for row in rows if may_quote(results) and row.arm not in ours}
    quoted = {name for own in figures.values() for name in own}
    ids = _pairs(found, table, study)
    judged = {claim.treatment.name: claim for claim in claims.judged if claim.id in ids}
    header = [""]
    cells: list[list[object]] = [[row.label] for row in rows]
    for name in table.columns:
        leads = name == table.columns[0]
        header += [columns[name].title, *["in the paper"] * (name in quoted)]
        header += ["against", "difference", DRAWN, "verdict"] * leads
        for row, own in zip(rows, cells, strict=True):
            own.append(_cell(found, row.arm, name, columns[name]))
            if name in quoted:
                own.append(figures.get(row.arm, {}).get(name, ""))
            if leads:
                own += _comparison(row.arm, judged, labels, columns[name])
    text = [
        own for own in (not_the_papers(ours), table.paper * may_quote(results), table.text) if own
    ]
    titles = {name: columns[name].title for name in table.columns}
    text += unlike_tests(results, titles, [row.arm for row in rows])
    text += _unshared(found, judged, table.columns[0])
    apart = [row for row in rows if may_quote(results) and row.arm in ours]
    tables = [Table(header, cells), *_papers_table(apart, table, columns)]
    return Part(table.title, text, tables, notes=_remarks(judged, labels, claims))


def curve_parts(results: pd.DataFrame) -> list[Part]:
    """FDCE against the steps of adaptation, for the arms that have a `curve`."""
    shorter = {
        int(m[1]): m[0] for name in results if (m := re.fullmatch(r"after_(\d+)_fdce", name))
    }
    lines, rows = {}, []
    for arm, own in results.groupby("arm", sort=False) if shorter else ():
        columns = {steps: name for steps, name in shorter.items() if own[name].notna().any()}
        if columns:
            full = int(own.adapt_steps.iloc[0])
            epochs = own.adapt_epochs.iloc[0]
            points = sorted((columns | {full: "recorded_fdce"}).items())
            found = {steps: scores_of(results, arm, name) for steps, name in points}
            lines[arm] = {
                steps: in_range(scores.estimate(), "fdce")
                for steps, scores in found.items()
                if not scores.values.empty
            }
            rows += [
                [arm, steps, f"{epochs * steps / full:.2f}", with_interval(fdce)]
                for steps, fdce in lines[arm].items()
            ]
    if not lines:
        return []
    text = [
        "Each point is an adaptation of its own, with a whole schedule of that many steps. Every "
        "arm has the same batches, schedule and test clips."
        + " The paper finds that its 14B model needs 12 times fewer updates once debiased."
        * may_quote(results)
    ]
    chart = Figure(line_chart(lines, "steps of adaptation", "FDCE (pixels)"), "FDCE against steps")
    return [
        Part(
            "FDCE against adaptation",
            text,
            [Table(["arm", "steps", "epochs", "FDCE"], rows)],
            [chart],
        )
    ]


def _with_own(table: StudyTable, own: Sequence[str]) -> StudyTable:
    """Where the table has no control for all its rows, theirs is its first row."""
    control = table.control or table.rows[0].arm
    listed = {row.arm for row in table.rows}
    rows = [Row(arm=arm, label=arm, control=control) for arm in own if arm not in listed]
    return table.model_copy(update={"rows": [*table.rows, *rows]})


def study_parts(
    name: str, results: pd.DataFrame, claims: Claims, own: Sequence[str] = ()
) -> list[Part]:
    """A study that `papers.yaml` does not know has only the link to its recipe's report.

    The rows' verdicts rest on the recipe's floors, which `claims` holds as settled. Each table
    ends in a row for each of the user's `own` arms.
    """
    papers = read_papers()
    link = {"The recipe's report on these arms": "recipe.html"}
    seeds = "Our figures are means over test episodes, with 95% intervals. " + (
        f"They cover {results.seed.nunique()} training seeds."
        if results.seed.nunique() > 1
        else f"There is one training seed. {ONE_SEED}"
    )
    about = Part("About", [seeds], warnings=floor_warnings(claims.settled), links=link)
    if name not in papers.studies:
        return [about]
    study = papers.studies[name]
    tables = [_with_own(table, own) for table in study.tables]
    leads = {table.columns[0]: papers.columns[table.columns[0]] for table in tables}
    listed = {row.arm for table in tables for row in table.rows}
    found = _Arms(results, [a for a in results.arm.unique() if a.removesuffix(TWIN) in listed])
    tables = [table for table in tables if sum(row.arm in found.arms for row in table.rows) > 1]
    claims.ours = ours_in(results)
    _add_claims(found, tables, papers.columns, claims, name)
    parts = [table_part(found, table, papers.columns, claims, name) for table in tables]
    text = [
        study.differences if may_quote(results) else NOT_QUOTED,
        f"{seeds} The intervals of a table's differences are widened so that all hold at once.",
    ]
    floors = [claim for claim in claims.settled if claim.kind == "floor"]
    opening = Findings([*floors, *claims.judged], questions=papers.questions).opening()
    if may_quote(results):
        opening.text.append(
            f"The paper's figures are its own models', on {papers.data[study.recipe]}. "
            "Compare the order of the rows with the paper's, and not the figures."
        )
    return [
        opening,
        *parts,
        *noise_parts(found, leads),
        *curve_parts(results),
        replace(about, text=text),
    ]
