"""Reading CLEVRER's question files a scene at a time, so that memory does not grow with them."""

import codecs
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import ijson
import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from worldloom.pipeline.errors import WorldloomError
from worldloom.store.questions import DESCRIPTIVE_CHOICE

MAX_DEPTH = 500  # ijson's memory grows with its square
_NESTING = np.array([(byte in b"[{") - (byte in b"]}") for byte in range(256)], np.int8)


class _Item(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True)
    program: str = ""

    @field_validator("program", mode="before")
    @classmethod
    def _joined(cls, value: Any) -> str:
        """A program in another notation than CLEVRER's counts as none: the question is usable."""
        tokens = [value] if isinstance(value, str) else value
        if not isinstance(tokens, list) or not all(isinstance(token, str) for token in tokens):
            return ""
        return " ".join(" ".join(tokens).lower().split())

    @field_validator("answer", "question_type", mode="before", check_fields=False)
    @classmethod
    def _any_letter_case(cls, value: Any) -> Any:
        return "" if value is None else str(value).strip().lower()


class _Choice(_Item):
    choice_id: int
    choice: str
    answer: Literal["correct", "wrong", ""] = ""

    def columns(self) -> dict[str, Any]:
        return self.model_dump(exclude={"program"}) | {"choice_program": self.program}


class _Question(_Item):
    question_id: int
    question: str
    question_type: Literal["descriptive", "explanatory", "predictive", "counterfactual"]
    answer: str = ""
    choices: list[_Choice] | None = None


class Scene(BaseModel):
    scene_index: int
    questions: list[_Question]

    def rows(self) -> Iterator[dict[str, Any]]:
        """Its rows of the question table, without their episode and split."""
        for question in self.questions:
            row = {"scene_index": self.scene_index, **question.model_dump(exclude={"choices"})}
            if question.question_type == "descriptive":
                yield row | {"choice_id": DESCRIPTIVE_CHOICE, "choice": "", "choice_program": ""}
            else:
                yield from (row | choice.columns() for choice in question.choices or ())


def _as_utf8(path: Path) -> Iterator[bytes]:
    """In blocks. ijson reads no other encoding, and no byte order mark."""
    depth = 0
    with path.open("rb") as file:
        blocks = iter(lambda: file.read(1 << 16), b"")
        for block in map(str.encode, codecs.iterdecode(blocks, json.detect_encoding(file.peek()))):
            depths = depth + _NESTING[np.frombuffer(block, np.uint8)].cumsum()
            if depths.max() > MAX_DEPTH:
                raise WorldloomError(f"{path}: its JSON is nested too deeply")
            depth = depths[-1]
            yield block


def _entries(path: Path) -> Iterator[tuple[int | str, Any]]:
    """From a list of scenes, or from an object of them by scene number."""
    _, opening, _ = next(ijson.parse(ijson.from_iter(_as_utf8(path))))
    text = ijson.from_iter(_as_utf8(path))
    if opening == "start_array":
        yield from enumerate(ijson.items(text, "item", use_float=True))
    elif opening == "start_map":
        for number, scene in ijson.kvitems(text, "", use_float=True):
            yield number, {"scene_index": number} | scene if isinstance(scene, dict) else scene
    else:
        raise WorldloomError(f"{path}: not CLEVRER questions: it holds no list of scenes")


def read_scenes(path: Path) -> Iterator[Scene]:
    try:
        for place, scene in _entries(path):
            try:
                yield Scene.model_validate(scene)
            except ValidationError as error:
                problem = error.errors()[0]
                where = ".".join(map(str, (place, *problem["loc"])))
                raise WorldloomError(
                    f"{path}: not CLEVRER questions: at {where}: {problem['msg']}"
                ) from None
    except (ijson.JSONError, UnicodeError) as error:
        raise WorldloomError(f"{path}: not valid JSON: {' '.join(str(error).split())}") from None
