"""CLEVRER's questions, official splits and masks, matched to videos."""

import codecs
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import cv2
import ijson
import numpy as np
import pandas as pd
from pycocotools import mask as coco
from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from worldloom.data.sources.annotations import Appearance, appearance_of, read_events
from worldloom.data.sources.folders import find_files, find_videos, video_files
from worldloom.data.sources.layouts import read_source
from worldloom.data.sources.notes import note
from worldloom.data.sources.recordings import Recording
from worldloom.data.sources.splits import SplitConfig, split_episodes
from worldloom.data.store.folders import read_json
from worldloom.data.store.questions import DESCRIPTIVE_CHOICE, compact_table
from worldloom.data.store.sequences import SequenceStore, SequenceWriter, write_sequences
from worldloom.pipeline.errors import WorldloomError, describe

MAX_DEPTH = 500  # ijson's memory grows with its square
_NESTING = np.array([(byte in b"[{") - (byte in b"]}") for byte in range(256)], np.int8)

SPLIT_WORDS = {"train": "train", "val": "validation", "validation": "validation", "test": "test"}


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


def _scene_number(path: Path, pattern: str) -> int | None:
    match = re.fullmatch(pattern, path.stem, re.IGNORECASE)
    return int(next(group for group in match.groups() if group)) if match else None


def _official_split(path: Path) -> str | None:
    words = re.findall("[a-z]+", path.stem.lower())
    return next((SPLIT_WORDS[word] for word in words if word in SPLIT_WORDS), None)


class ClevrerSource:
    """A video or folder of videos, with whichever of CLEVRER's other files lie among them."""

    def __init__(self, source: Path) -> None:
        self.source = source
        if source.is_file() or video_files(source):
            self.recordings = {name: Recording(path) for name, path in find_videos(source).items()}
        else:
            self.recordings = {n: replace(r, actions=None) for n, r in read_source(source).items()}
        self.videos = {name: found.path for name, found in self.recordings.items()}
        self._episodes: dict[int, list[str]] = {}
        for name, path in self.videos.items():
            if (number := _scene_number(path, r"video_(\d+)|(\d+)_pixels")) is not None:
                self._episodes.setdefault(number, []).append(name)
        self.mask_files: dict[str, Path] = {}
        self.annotation_files: dict[str, Path] = {}
        self._reruns: dict[str, Path] = {}
        self._question_files: list[Path] = []
        kinds = {
            "proposal": self.mask_files,
            "annotation": self.annotation_files,
            "without": self._reruns,
        }
        for path in find_files(source, [".json", ".npy"]):
            if match := re.fullmatch(rf"({'|'.join(kinds)})_(\d+)", path.stem.lower()):
                kinds[match[1]].update(dict.fromkeys(self._episodes.get(int(match[2]), ()), path))
            elif path.suffix.lower() == ".json" and (
                path.stem.lower() in SPLIT_WORDS
                or "question" in path.relative_to(source).as_posix().lower()
            ):
                self._question_files.append(path)
        self._questions_found = 0
        self.questions = self._read_questions()

    def _question_rows(self) -> Iterator[dict[str, Any]]:
        for path in self._question_files:
            about = {"split": _official_split(path), "file": str(path)}
            for scene in read_scenes(path):
                self._questions_found += len(scene.questions)
                names = self._episodes.get(scene.scene_index, [])
                if len(names) > 1:
                    raise WorldloomError(
                        f"{path}: scene {scene.scene_index} could be {self.videos[names[0]]} or "
                        f"{self.videos[names[1]]}. Keep one of them."
                    )
                for name in names:
                    yield from (row | about | {"episode": name} for row in scene.rows())

    def _read_questions(self) -> pd.DataFrame:
        table = compact_table(self._question_rows(), "file")
        key = ["scene_index", "question_id", "choice_id"]
        repeated = table[table.duplicated(key, keep=False)]
        copies = repeated.duplicated([*key, "question", "choice", "answer"])
        distinct = repeated[~copies]
        for row in distinct[distinct.duplicated(key)].head(1).to_dict("records"):
            raise WorldloomError(
                f"{row['file']}: scene {row['scene_index']} has two different questions or "
                f"answers with question_id {row['question_id']}"
            )
        return table.drop(columns="file", index=repeated.index[copies])

    def splits(self, config: SplitConfig, seed: int) -> dict[str, str]:
        """Each episode's split: the question files' own where they allow it, else a seeded one.

        CLEVRER withholds its test answers. Those videos become `unanswered`, its validation videos
        are our `test`, and our `validation` is carved out of its training videos.
        """
        answered = self.questions.loc[self.questions.answer != "", ["episode", "split"]]
        official = answered.groupby("episode").split.first().dropna().to_dict()
        withheld = set(self.questions.episode.unique()) - set(answered.episode.unique())
        chosen = dict.fromkeys(withheld if len(answered) else (), "unanswered")
        held_out = {split for split in official.values() if split != "train"}
        shares = config.model_dump()
        if "train" in official.values() and held_out:
            for name, split in official.items():
                if split != "train":
                    chosen[name] = split if len(held_out) == 2 else "test"
            shares = {} if len(held_out) == 2 else {"validation": config.validation}
        return chosen | split_episodes(self.videos.keys() - chosen.keys(), shares, seed)

    def usable_questions(self, splits: Mapping[str, str]) -> tuple[pd.DataFrame, str | None]:
        """The questions of the episodes in `splits`, and why they allow no VQA, if they do not."""
        table = self.questions.assign(split=self.questions.episode.map(dict(splits)))
        table = table[table.split.notna() & ((table.answer != "") | (table.split == "unanswered"))]
        lacking = sorted({"train", "validation", "test"} - set(table.split.unique()))
        if not self._question_files:
            return table, f"{self.source.name} has no question files."
        if self.questions.empty:
            files = ", ".join(path.name for path in self._question_files)
            return table, (
                f"None of the {self._questions_found} questions in {files} is about one of the "
                f"{len(self.videos)} videos."
            )
        return (
            table,
            f"No {' or '.join(lacking)} video has answered questions." if lacking else None,
        )

    def write_truth(self, episodes: SequenceStore, out: Path) -> None:
        """Store the held-out episodes' masks and events, at the size and rate of their frames.

        The real set has bad files, so one costs only that scene's truth. `details["skipped"]`
        names them.
        """
        skipped: dict[str, str] = {}
        with write_sequences(out, "masks") as writer:
            writer.details["skipped"] = skipped
            for record in episodes.records:
                if record["name"] in self.mask_files and record["split"] in ("validation", "test"):
                    try:
                        self._add_truth(writer, episodes, record["name"], record["stride"])
                    except (WorldloomError, OSError) as error:
                        skipped[record["name"]] = describe(error)
                        note(f"left out of the truth: {describe(error)}")

    def _add_truth(
        self, writer: SequenceWriter, episodes: SequenceStore, name: str, stride: int
    ) -> None:
        frames, height, width, _ = episodes.sequence(name, "frames").shape
        masks, objects = read_masks(self.mask_files[name], stride, frames, (height, width))
        writer.add({"name": name}, masks=masks)
        if objects and name in self.annotation_files:
            files = self.annotation_files[name], self._reruns.get(name)
            writer.extend_last({}, **read_events(*files, objects, stride, frames))


def read_masks(
    path: Path, stride: int, frames: int, size: tuple[int, int]
) -> tuple[np.ndarray, list[Appearance]]:
    """A proposal file as labels (frames, H, W) uint8, and the objects that 1 and up stand for."""
    labels = np.zeros((frames, *size), np.uint8)
    identities: dict[Appearance, int] = {}
    try:
        proposals = read_json(path)["frames"][::stride]
        if len(proposals) != frames:
            raise WorldloomError(f"{path}: has masks for {len(proposals)} frames of {frames}")
        for frame, proposal in zip(labels, proposals, strict=True):
            for found in proposal["objects"]:
                mask = np.ascontiguousarray(coco.decode(found["mask"]))
                mask = cv2.resize(mask, size[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
                frame[mask > 0] = identities.setdefault(appearance_of(found), len(identities) + 1)
    except (KeyError, TypeError, ValueError, IndexError, OverflowError, cv2.error) as error:
        raise WorldloomError(f"{path}: not a CLEVRER proposal file ({error!r})") from None
    return labels, list(identities)
