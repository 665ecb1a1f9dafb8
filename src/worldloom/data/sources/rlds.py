"""RLDS (Open X-Embodiment, BridgeData, DROID), read from its TFRecord files without TensorFlow.

A record is its length (8 bytes), that length's checksum (4), its bytes, and their checksum (4).
An example is a protocol buffer: a map from names to lists of bytes, floats or integers.
"""

import hashlib
import math
import re
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np

from worldloom.data.sources.folders import natural_order, require_file
from worldloom.data.sources.images import decode_rgb
from worldloom.data.sources.notes import note, note_absent, note_each
from worldloom.data.sources.recordings import (
    ReadOptions,
    Recording,
    Rows,
    StoredFrames,
    as_caption,
    assumed_fps,
    choose,
    choose_actions,
    choose_camera,
    runs_of,
    side_by_side,
    wrist_last,
)
from worldloom.data.store.folders import read_json
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.progress import progress

HEADER_BYTES = 12
FOOTER_BYTES = 4
BYTES, FLOATS, INTEGERS = 1, 2, 3  # the fields of a feature

SHARD = re.compile(r"(.*)-([^-]+)\.tfrecord(?:-(\d+)(?:-of-(\d+))?)?")
HELD_OUT = ("val", "validation", "test")
# Sets whose one key `action` is a hand's move and a gripper. Their descriptions of it are wrong.
MOVES_AND_GRIPPER = re.compile(r"(bridge|libero)[\w-]*\.tfrecord.*")


def _checksum(content: bytes) -> bytes:
    crc = google_crc32c.value(content)
    return (((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32).to_bytes(4, "little")


def record_spans(path: Path) -> Iterator[tuple[int, int]]:
    """Where each record's bytes start, and their number."""
    require_file(path)
    size = path.stat().st_size
    with path.open("rb") as file:
        while header := file.read(HEADER_BYTES):
            start = file.tell()
            length = int.from_bytes(header[:8], "little")
            if _checksum(header[:8]) != header[8:] or start + length + FOOTER_BYTES > size:
                raise WorldloomError(
                    f"{path}: is truncated, damaged or not a TFRecord, from byte "
                    f"{start - len(header)} on"
                )
            yield start, length
            file.seek(start + length + FOOTER_BYTES)


def read_record(path: Path, start: int, length: int) -> bytes:
    with path.open("rb") as file:
        file.seek(start)
        content = file.read(length)
        if _checksum(content) != file.read(FOOTER_BYTES):
            raise WorldloomError(f"{path}: the record at byte {start} is damaged")
    return content


def _varint(message: memoryview, at: int) -> tuple[int, int]:
    """Its value, and where it ends."""
    value = 0
    for count in range(10):
        value |= (message[at + count] & 0x7F) << 7 * count
        if message[at + count] < 0x80:
            return value, at + count + 1
    raise ValueError("a number has no end")


def _fields(message: memoryview) -> Iterator[tuple[int, memoryview]]:
    """Each field's number and bytes."""
    at = 0
    while at < len(message):
        tag, start = _varint(message, at)
        if tag & 7 == 2:
            length, start = _varint(message, start)
            at = start + length
        else:
            at = _varint(message, start)[1] if tag & 7 == 0 else start + {1: 8, 5: 4}[tag & 7]
        yield tag >> 3, message[start:at]


def _integers(packed: bytes) -> np.ndarray:
    """All varints at once, since a raw image has one for each value."""
    digits = np.frombuffer(packed, np.uint8)
    if not digits.size:
        return np.zeros(0, np.int64)
    starts = np.flatnonzero(np.r_[True, digits[:-1] < 0x80])
    places = np.arange(len(digits)) - np.repeat(starts, np.diff(starts, append=len(digits)))
    values = (digits & 0x7F).astype(np.uint64) << (7 * places).astype(np.uint64)
    return np.add.reduceat(values, starts).astype(np.int64)


class Example:
    """A record's features by name. Each is parsed only when it is asked for."""

    def __init__(self, path: Path, record: bytes) -> None:
        self._path = path
        try:
            entries = (
                dict(_fields(e)) for _, f in _fields(memoryview(record)) for _, e in _fields(f)
            )
            self._features = {bytes(e[1]).decode(): e.get(2, memoryview(b"")) for e in entries}
        except (IndexError, KeyError, ValueError):
            raise WorldloomError(f"{path}: a record is not a tf.train.Example") from None

    def __contains__(self, name: str) -> bool:
        return name in self._features

    def __getitem__(self, name: str) -> list[bytes] | np.ndarray:
        """Flat: the values of every step follow one another."""
        try:
            kind, values = next(_fields(self._features[name]), (BYTES, memoryview(b"")))
            parts = [bytes(part) for _, part in _fields(values)]
            if kind == FLOATS:
                return np.frombuffer(b"".join(parts), "<f4")
            return _integers(b"".join(parts)) if kind == INTEGERS else parts
        except (IndexError, KeyError, ValueError):
            raise WorldloomError(f"{self._path}: an episode has no readable {name}") from None


@dataclass(frozen=True)
class Feature:
    """One step's value. `encoding` is `image`, `text`, or a tensor's: `none`, `bytes` or `zlib`."""

    shape: tuple[int, ...]
    dtype: str
    encoding: str

    @property
    def is_colour(self) -> bool:
        return len(self.shape) == 3 and self.shape[2] == 3 and self.dtype == "uint8"


def _features(node: Mapping[str, Any], name: str = "") -> Iterator[tuple[str, Feature]]:
    if "featuresDict" in node:
        for key, child in node["featuresDict"]["features"].items():
            yield from _features(child, f"{name}/{key}".lstrip("/"))
    elif "sequence" in node:
        yield from _features(node["sequence"]["feature"], name)
    elif "text" in node:
        yield name, Feature((), "string", "text")
    elif about := node.get("image") or node.get("tensor"):
        shape = tuple(map(int, about.get("shape", {}).get("dimensions", ())))
        encoding = "image" if "image" in node else about.get("encoding", "none")
        yield (
            name,
            Feature(shape, about["dtype"], "text" if about["dtype"] == "string" else encoding),
        )


def _steps(example: Example, key: str, feature: Feature, path: Path) -> np.ndarray:
    """A tensor's values, (steps, ...)."""
    values = example[f"steps/{key}"]
    try:
        if isinstance(values, list):
            parts = map(zlib.decompress, values) if feature.encoding == "zlib" else values
            values = np.frombuffer(b"".join(parts), feature.dtype)
        return values.reshape(-1, *feature.shape)
    except (TypeError, ValueError, zlib.error):
        raise WorldloomError(
            f"{path}: {key} is not {feature.shape} {feature.dtype} a step"
        ) from None


@dataclass(frozen=True)
class _Reader:
    """Reads what was chosen of each episode. A record is read again when its frames are."""

    steps: Mapping[str, Feature]
    cameras: tuple[str, ...]
    action_keys: list[str]
    caption_key: str | None
    fps: float

    def _frames(self, path: Path, span: tuple[int, int]) -> Iterator[np.ndarray]:
        example = Example(path, read_record(path, *span))
        camera = self.cameras[0]
        if self.steps[camera].encoding != "image":
            yield _steps(example, camera, self.steps[camera], path).astype(np.uint8)
            return
        for step, content in enumerate(example[f"steps/{camera}"]):
            yield decode_rgb(content, f"{path}: step {step} of {camera}")[None]

    def _actions(self, path: Path, span: tuple[int, int]) -> np.ndarray:
        example = Example(path, read_record(path, *span))
        parts = {key: _steps(example, key, self.steps[key], path) for key in self.action_keys}
        return side_by_side(path, parts)

    def _names(self, path: Path) -> list[str]:
        names = [key for key in self.action_keys for _ in range(math.prod(self.steps[key].shape))]
        is_known = names == ["action"] * 7 and MOVES_AND_GRIPPER.fullmatch(path.name)
        return ["delta"] * 6 + ["gripper"] if is_known else names

    def recording(self, path: Path, span: tuple[int, int], split: str) -> Recording:
        example = Example(path, read_record(path, *span))
        camera = self.cameras[0]
        stored = example[f"steps/{camera}"]
        values = len(stored)
        is_still = self.steps[camera].encoding == "image" and values > 1 and len(set(stored)) == 1
        if is_still and not decode_rgb(stored[0], path).any():
            raise WorldloomError(f"{path}: an episode has only black stand-ins for {camera}")
        is_flat = self.steps[camera].encoding == "none"
        length = values // math.prod(self.steps[camera].shape) if is_flat else values
        content = b"".join(stored) if isinstance(stored, list) else stored.tobytes()
        texts = []
        if key := self.caption_key:
            texts = [*example[f"steps/{key}"]] if key in self.steps else [[*example[key]]] * length
        actions = Rows(path, partial(self._actions, path, span), names=partial(self._names, path))
        return Recording(
            StoredFrames(path, self.fps, length, partial(self._frames, path, span)),
            runs_of(map(as_caption, texts), self.fps),
            actions if self.action_keys else None,
            split="test" if split in HELD_OUT else None,
            group=hashlib.sha256(content).hexdigest()[:16],  # copies stay in one split
            cameras=self.cameras,
        )


def _reader(root: Path, options: ReadOptions) -> _Reader:
    try:
        features = dict(_features(read_json(root / "features.json")))
    except (KeyError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise WorldloomError(f"{root / 'features.json'}: not RLDS's features: {error!r}") from None
    steps = {
        key.removeprefix("steps/"): f for key, f in features.items() if key.startswith("steps/")
    }
    if not steps:
        raise WorldloomError(f"{root / 'features.json'}: has no steps, so it is not RLDS")
    names = sorted(steps, key=natural_order)
    images = [key for key in names if steps[key].is_colour or steps[key].encoding == "image"]
    colour = [key for key in images if steps[key].is_colour and "depth" not in key.lower()]
    note_each(root, "passed over {} stream(s) of depth", [k for k in images if k not in colour])
    texts = [key for key in names if steps[key].encoding == "text"]
    if options.caption_key:
        whole = [key for key, f in features.items() if f.encoding == "text" and key[:6] != "steps/"]
        caption_key: str | None = choose(root, "caption key", options.caption_key, texts + whole)
    else:
        caption_key = next((key for key in texts if re.search("instruction|language", key)), None)
        others = [key for key in names if key in texts or key.endswith("instruction")]
        note_each(root, "passed over {} field(s) of text", [k for k in others if k != caption_key])
    return _Reader(
        steps,
        choose_camera(root, options.camera, wrist_last(colour)),
        choose_actions(root, options.action_key, [k for k in names if k not in images + texts]),
        caption_key,
        assumed_fps(root, options),
    )


def _stated_lengths(root: Path) -> dict[tuple[str, int], int]:
    """The number of episodes in each split's shards."""
    path = root / "dataset_info.json"
    try:
        return {
            (split["name"], shard): int(length)
            for split in (read_json(path).get("splits", ()) if path.is_file() else ())
            for shard, length in enumerate(split.get("shardLengths", ()))
        }
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise WorldloomError(f"{path}: not a data set's description: {error!r}") from None


def read_rlds(root: Path, options: ReadOptions) -> dict[str, Recording]:
    reader = _reader(root, options)
    stated = _stated_lengths(root)
    shards = {
        path: match for path in sorted(root.iterdir()) if (match := SHARD.fullmatch(path.name))
    }
    recordings = {}
    for path, match in progress(shards.items(), "reading shards", "file", delay=2):
        split = match[2]
        shard = int(match[3] or 0)
        if path.name[0] == ".":
            continue
        name = f"{split}/{shard:05d}"
        if f"{name}/0" in recordings:
            raise WorldloomError(f"{path}: another file here is also shard {shard} of {split}")
        count = 0
        try:
            for span in record_spans(path):
                try:
                    recordings[f"{name}/{count}"] = reader.recording(path, span, split)
                except WorldloomError as error:
                    recordings[f"{name}/{count}"] = Recording(path, problem=str(error))
                count += 1
            if count < (length := stated.get((split, shard), 0)):
                raise WorldloomError(f"{path}: is truncated: it has {count} of {length} episodes")
        except WorldloomError as error:
            recordings[f"{name}/{count}"] = Recording(path, problem=str(error))
        stated.pop((split, shard), None)
    note_absent(root, "shard(s)", [f"{split} {shard}" for split, shard in stated])
    groups = [found.group for found in recordings.values() if found.group]
    if copies := len(groups) - len(set(groups)):
        note(f"{root}: {copies} episode(s) are copies of others, and stay in one split with them")
    return recordings
