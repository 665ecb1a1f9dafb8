"""CLEVRER's scores, and its submission file."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from worldloom.data.programs.scene import ATTRIBUTES
from worldloom.data.store.questions import DESCRIPTIVE_CHOICE
from worldloom.evaluation.measures import is_constant

KEY = ["scene_index", "question_id", "choice_id"]
GRADED_BY = [*KEY, "episode", "split", "question_type", "answer"]
CHOICE_TYPES = ("explanatory", "predictive", "counterfactual")
MEASURES = (
    "descriptive",
    *(f"{kind}_per_{unit}" for kind in CHOICE_TYPES for unit in ("option", "question")),
    "overall",
)


def count_right(questions: pd.DataFrame, answers: pd.DataFrame) -> pd.DataFrame:
    """By episode, `<measure>_right` and `<measure>_total` for each of MEASURES.

    Answers are joined on their ids, and a missing one is wrong. A question is right when all its
    choices are. `overall` pools the questions of every type.
    """
    rows = questions.merge(answers, on=KEY, how="left", validate="one_to_one")
    rows["right"] = rows.answer == rows.given
    whole = rows.groupby(["episode", "question_id", "question_type"], as_index=False).right.all()
    parts = {"descriptive": whole[whole.question_type == "descriptive"], "overall": whole}
    for kind in CHOICE_TYPES:
        parts[f"{kind}_per_option"] = rows[rows.question_type == kind]
        parts[f"{kind}_per_question"] = whole[whole.question_type == kind]
    columns: dict[str, pd.Series] = {}
    for measure in MEASURES:
        by_episode = parts[measure].groupby("episode").right
        columns |= {f"{measure}_right": by_episode.sum(), f"{measure}_total": by_episode.size()}
    return pd.DataFrame(columns).fillna(0).astype(int).rename_axis("episode")


def _usual_of_its_kind(answers: pd.Series) -> pd.Series:
    """The commonest answer among those of each one's kind, such as colours or counts."""
    kinds = {value: name for name, values in ATTRIBUTES.items() for value in values}
    kinds |= {"yes": "truth", "no": "truth"}
    by_kind = answers.groupby(answers.map(kinds).fillna("other"))
    return by_kind.transform(lambda given: given.mode()[0])


def count_chance(questions: pd.DataFrame) -> pd.DataFrame:
    """By episode, `<measure>_chance`: how many the best guess that reads nothing would get right.

    A descriptive guess is the commonest answer of the right kind. For each other measure it is the
    best of calling every option correct, calling every option wrong, and tossing a coin for each.
    """
    is_choice = questions.choice_id != DESCRIPTIVE_CHOICE
    usual = _usual_of_its_kind(questions.answer[~is_choice].astype(str))
    usual = usual.astype(object).reindex(questions.index)
    guesses = [
        count_right(questions, questions[KEY].assign(given=usual.fillna(answer)))
        for answer in ("correct", "wrong")
    ]
    options = questions[is_choice].groupby(["question_type", "episode", "question_id"]).size()
    coin = (0.5**options).groupby(["question_type", "episode"]).sum()
    coins = coin.unstack("question_type").reindex(guesses[0].index, columns=CHOICE_TYPES).fillna(0)

    chance = {}
    for measure in MEASURES[:-1]:
        rivals = [guess[f"{measure}_right"] for guess in guesses]
        if measure.endswith("_per_question"):
            rivals.append(coins[measure.removesuffix("_per_question")])
        chance[measure] = max(rivals, key=pd.Series.sum)
    chance["overall"] = sum(right for name, right in chance.items() if not name.endswith("option"))
    return pd.DataFrame(chance, dtype=float).add_suffix("_chance")


def constant_outputs(questions: pd.DataFrame, answers: pd.DataFrame) -> dict[str, bool]:
    """Whether nearly all got one answer: descriptive questions, options, and each type's."""
    rows = questions.merge(answers, on=KEY)
    groups = {"answers": ["descriptive"], "choices": list(CHOICE_TYPES)}
    groups |= {f"{kind}_choices": [kind] for kind in CHOICE_TYPES}
    return {
        f"constant_{name}": is_constant(rows.given[rows.question_type.isin(kinds)])
        for name, kinds in groups.items()
    }


def submission(questions: pd.DataFrame, answers: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """Scenes by number, questions and choices in source order: the server pairs by position."""
    rows = questions[KEY].merge(answers[[*KEY, "given"]], on=KEY)
    for number, scene in rows.groupby("scene_index"):
        items: dict[int, dict[str, Any]] = {}
        for _, question, choice, given in scene.itertuples(index=False):
            item = items.setdefault(question, {"question_id": question})
            if choice == DESCRIPTIVE_CHOICE:
                item["answer"] = given
            else:
                item.setdefault("choices", []).append({"choice_id": choice, "answer": given})
        yield {"scene_index": number, "questions": list(items.values())}


def write_submission(path: Path, scenes: Iterable[dict[str, Any]]) -> None:
    """A JSON list with a scene on each line."""
    with path.open("w", encoding="utf-8") as file:
        file.write("[")
        for index, scene in enumerate(scenes):
            file.write(("," if index else "") + "\n" + json.dumps(scene))
        file.write("\n]\n")
