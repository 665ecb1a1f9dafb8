"""A study's page: its tables from `papers.yaml`, and one arm against itself under other seeds."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations

import pandas as pd

from worldloom.evaluation.claims import (
    ONE_SEED,
    TRAINING_SEEDS,
    Better,
    Claim,
    Claims,
    Scores,
    floor_doubt,
    more_seeds_command,
    not_the_papers,
)
from worldloom.evaluation.intervals import Estimate
from worldloom.evaluation.measures import constant_doubt
from worldloom.evaluation.settings import unlike_tests
from worldloom.pipeline.arms import TWIN
from worldloom.recipes.definitions import OURS
from worldloom.recipes.papers import Column, Row, StudyTable, may_quote, read_papers
from worldloom.recipes.runs import scores_of
from worldloom.report.findings import Findings, bar_of, floor_warnings
from worldloom.report.page import Figure, Part, Table, in_range, percent, with_interval
from worldloom.report.pictures import line_chart

VERDICTS = {"supported": "better", "refuted": "worse", "inconclusive": "inconclusive"}
PAPERS_OWN = "the paper's own models"
NOT_QUOTED = "These results are not from the paper's task or data, so its figures are left out."


def one_seed_verdicts(arm: Scores, twin: Scores, better: Better) -> tuple[int, int]:
    """Of all pairs of single runs: how many get a verdict from their episodes, and their number."""
    runs = [
        replace(scores, values=scores.values[[seed]].set_axis([0], axis=1))
        for scores in (arm, twin)
        for seed in scores.values
    ]
    claims = Claims()
    for number, pair in enumerate(combinations(runs, 2)):
        claims.add(str(number), "", better, *pair)
    return sum(claim.verdict != "inconclusive" for claim in claims.judged), len(claims.judged)


def noise_parts(
    results: pd.DataFrame, columns: Mapping[str, Column], comparisons: int
) -> list[Part]:
    """For each twin in the results, a row for each score. It is judged as the study's rows are."""
    rows = []
    arms = list(results.arm.unique())
    for twin in (arm for arm in arms if arm.endswith(TWIN) and arm.removesuffix(TWIN) in arms):
        for name, column in columns.items():
            again, first = (
                scores_of(results, arm, name) for arm in (twin, twin.removesuffix(TWIN))
            )
            claims = Claims(comparisons=comparisons)
            claims.add(name, column.title, column.better or "lower", again, first, TRAINING_SEEDS)
            for claim in claims.judged:
                difference = Estimate(claim.difference, claim.low, claim.high)
                rows.append([
                    f"{first.name}: {column.title}",
                    with_interval(difference, f"+{column.format}", 100 if column.percent else 1),
                    bar_of(claim),
                    claim.verdict,
                    "{} of {}".format(*one_seed_verdicts(first, again, claim.better)),
                ])  # fmt: skip
    header = ["", "difference", "worse | better", "verdict", "pairs of single runs with a verdict"]
    text = [
        "The same arm, trained again under other seeds. A verdict here comes from noise alone. The "
        "last column shows how often two single runs would get one, from their episodes."
    ]
    return [Part("Noise", text, [Table(header, rows)])] if rows else []


def _cell(results: pd.DataFrame, arm: str, name: str, column: Column) -> str:
    if column.better:
        scores = scores_of(results, arm, name)
        shown = percent if column.percent else with_interval
        if scores.values.empty:
            return ""
        return shown(in_range(scores.estimate(), name), column.format)
    values = results[name][results.arm == arm].dropna() if name in results else pd.Series()
    if values.empty or isinstance(values.iloc[0], str):
        return "".join(values[:1])
    return format(values.mean(), column.format)


def _pairs(results: pd.DataFrame, table: StudyTable, lead: Column) -> dict[str, str]:
    """By arm, its control: for the rows that were run, and can be compared on the first column."""
    arms = set(results.arm)
    controls = {row.arm: row.control or table.control for row in table.rows if lead.better}
    return {a: c for a, c in controls.items() if c and a != c and {a, c} <= arms}


def _judged(
    results: pd.DataFrame, table: StudyTable, lead: Column, claims: Claims, study: str
) -> dict[str, Claim]:
    """By arm, its comparison with its control. Each is added to `claims`, once."""
    name = table.columns[0]
    quoted = {row.arm for row in table.rows if name in row.paper}
    ids = {}
    for arm, control in _pairs(results, table, lead).items():
        ids[arm] = f"{study}.{arm}_beats_{control}.{name}"
        if all(claim.id != ids[arm] for claim in claims.judged):
            claims.add(
                ids[arm],
                lead.title,
                lead.better or "lower",
                scores_of(results, arm, name),
                scores_of(results, control, name),
                min_seeds=TRAINING_SEEDS,
                doubt=constant_doubt(results, lead.outputs, arm, control),
                kind="paper" if {arm, control} <= quoted else "ours",
                needs=lead.floors(claims.settled),
            )
    judged = {claim.id: claim for claim in claims.judged}
    return {arm: judged[id] for arm, id in ids.items() if id in judged}


def _comparison(
    arm: str, judged: dict[str, Claim], table: StudyTable, lead: Column
) -> list[object]:
    """The row's control, difference and verdict. A table's intervals are drawn on one scale."""
    if arm not in judged:
        return [""] * 4
    claim = judged[arm]
    control = claim.control.name
    difference = Estimate(claim.difference, claim.low, claim.high)
    return [
        next((other.label for other in table.rows if other.arm == control), control),
        with_interval(difference, f"+{lead.format}", 100 if lead.percent else 1),
        bar_of(claim, judged.values()),
        VERDICTS[claim.verdict],
    ]


def _doubts(results: pd.DataFrame, rows: list[Row], lead: Column, claims: Claims) -> list[str]:
    """Why a table's rows have no verdict, whatever their intervals."""
    floors = floor_doubt(
        lead.floors(claims.settled), {claim.id: claim.verdict for claim in claims.settled}
    )
    constant = constant_doubt(results, lead.outputs, *(row.arm for row in rows))
    doubts = {
        f"This table gives no verdict. {floors}": floors,
        f"Verdicts need {TRAINING_SEEDS} training seeds: {more_seeds_command(claims.recipe)}": (
            results.seed.nunique() < TRAINING_SEEDS
        ),
        f"{constant} No comparison with such an arm gets a verdict.": constant,
    }
    return [text for text, applies in doubts.items() if applies]


def _unshared(results: pd.DataFrame, judged: dict[str, Claim], score: str) -> list[str]:
    """On each row that was scored on other episodes than its control, as on fewer games."""
    return [
        f"The figures of {arm} and {claim.control.name} cover different episodes. Their difference "
        f"is on the {claim.n} that both have."
        for arm, claim in judged.items()
        if any(
            len(scores_of(results, a, score).values) > claim.n for a in (arm, claim.control.name)
        )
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
    results: pd.DataFrame, table: StudyTable, columns: dict[str, Column], claims: Claims, study: str
) -> Part:
    """Adds each row's comparison to `claims`. Rows whose arm was not run are left out."""
    rows = [row for row in table.rows if row.arm in set(results.arm)]
    ours = {row.arm: claims.ours[row.arm] for row in rows if claims.ours.get(row.arm)}
    figures = {row.arm: row.paper for row in rows if may_quote(results) and row.arm not in ours}
    quoted = {name for own in figures.values() for name in own}
    judged = _judged(results, table, columns[table.columns[0]], claims, study)
    header = [""]
    cells: list[list[object]] = [[row.label] for row in rows]
    for name in table.columns:
        leads = name == table.columns[0]
        header += [columns[name].title, *["in the paper"] * (name in quoted)]
        header += ["against", "difference", "worse | better", "verdict"] * leads
        for row, found in zip(rows, cells, strict=True):
            found.append(_cell(results, row.arm, name, columns[name]))
            if name in quoted:
                found.append(figures.get(row.arm, {}).get(name, ""))
            if leads:
                found += _comparison(row.arm, judged, table, columns[name])
    text = [
        own for own in (not_the_papers(ours), table.paper * may_quote(results), table.text) if own
    ]
    titles = {name: columns[name].title for name in table.columns}
    text += unlike_tests(results, titles, [row.arm for row in rows])
    text += _unshared(results, judged, table.columns[0])
    text += _doubts(results, rows, columns[table.columns[0]], claims)
    apart = [row for row in rows if may_quote(results) and row.arm in ours]
    return Part(table.title, text, [Table(header, cells), *_papers_table(apart, table, columns)])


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
    compared = {
        (*pair, table.columns[0])
        for table in tables
        for pair in _pairs(results, table, leads[table.columns[0]]).items()
    }
    claims.comparisons = max(1, len(compared))
    claims.ours = json.loads(results.attrs.get(OURS, "{}"))
    parts = [table_part(results, table, papers.columns, claims, name) for table in tables]
    text = [
        study.differences if may_quote(results) else NOT_QUOTED,
        f"{seeds} The intervals of differences are widened so that all {claims.comparisons} hold "
        "at once.",
    ]
    floors = [claim for claim in claims.settled if claim.kind == "floor"]
    opening = Findings([*floors, *claims.judged], statements=papers.statements).sentences()
    if may_quote(results):
        opening.append(
            f"The paper's figures are its own models', on {papers.data[study.recipe]}. "
            "Compare the order of the rows with the paper's, and not the figures."
        )
    return [
        Part("", opening),
        *parts,
        *noise_parts(results, leads, claims.comparisons),
        *curve_parts(results),
        replace(about, text=text),
    ]
