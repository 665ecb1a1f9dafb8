"""A copy of a LeRobot data set, with more features and their statistics."""

import json
import shutil
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from worldloom.data.sources.folders import find_files
from worldloom.data.sources.lerobot.reader import read_info
from worldloom.data.sources.lerobot.tables import episode_name, find_episodes
from worldloom.data.sources.notes import collected_notes, note_each
from worldloom.data.store.folders import parse_json, read_json
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.progress import progress
from worldloom.recipes.cdlam.labelling.episodes import LATENT, Labels

QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}
Stats = dict[str, dict[str, list[Any]]]  # by feature, then by statistic


def vectors(rows: np.ndarray) -> pa.Array:
    """Rows (T, width) as a column."""
    return pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])


def _feature(rows: np.ndarray) -> pa.Array:
    """LeRobot stores a feature of shape (1,) as a scalar, and cannot load a list of one."""
    return pa.array(rows[:, 0]) if rows.shape[1] == 1 else vectors(rows)


def _stats(labels: Labels) -> Stats:
    found = {}
    for feature, rows in labels.items():
        values = {"min": rows.min(0), "max": rows.max(0), "count": np.array([len(rows)])}
        values |= {"mean": rows.mean(0, float), "std": rows.std(0, float)}
        values |= {key: np.quantile(rows, share, 0) for key, share in QUANTILES.items()}
        found[feature] = {key: value.tolist() for key, value in values.items()}
    return found


def _with_columns(table: pa.Table, columns: Mapping[str, pa.Array]) -> pa.Table:
    """A column of an earlier labelling is replaced."""
    table = table.drop_columns([name for name in columns if name in table.column_names])
    for name, column in columns.items():
        table = table.append_column(name, column)
    return table


def _write_rows(path: Path, labels: Labels) -> None:
    """Row group by row group: LeRobot reads an episode as one, and images may fill a file."""
    original = path.rename(path.with_name(f"{path.name}.original"))
    with pq.ParquetFile(original) as file:
        columns = {name: _feature(rows) for name, rows in labels.items()}
        empty = {name: column[:0] for name, column in columns.items()}
        schema = _with_columns(file.schema_arrow.empty_table(), empty).schema
        start = 0
        with pq.ParquetWriter(path, schema) as writer:
            for group in map(file.read_row_group, range(file.num_row_groups)):
                own = {name: column.slice(start, len(group)) for name, column in columns.items()}
                writer.write_table(_with_columns(group, own))
                start += len(group)
    original.unlink()


def _write_json(path: Path, value: Any) -> None:
    """Unlike our own files, a user's may hold NaN."""
    path.write_text(json.dumps(value, indent=4), encoding="utf-8")


def _write_episode_stats(meta: Path, by_episode: Mapping[int, Stats], whole: Stats) -> None:
    """Each version has these in another place. An unlabelled episode gets those of the whole."""
    if (lines := meta / "episodes_stats.jsonl").is_file():
        texts = filter(bytes.strip, lines.read_bytes().splitlines())
        rows = [parse_json(text, f"meta/{lines.name}") for text in texts]
        for row in rows:
            row["stats"] |= by_episode.get(row["episode_index"], whole)
        lines.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    for path in find_files(meta / "episodes", (".parquet",)):
        table = pq.read_table(path)
        if any(name.startswith("stats/") for name in table.column_names):
            own = [by_episode.get(number, whole) for number in table["episode_index"].to_pylist()]
            columns = {
                f"stats/{feature}/{key}": pa.array([stats[feature][key] for stats in own])
                for feature, keys in whole.items()
                for key in keys
            }
            pq.write_table(_with_columns(table, columns), path)


def _write_meta(meta: Path, episodes: Mapping[int, Labels], widths: Mapping[str, int]) -> None:
    info = read_json(meta / "info.json")
    info.setdefault("features", {}).update(
        {name: {"dtype": "float32", "shape": [n], "names": None} for name, n in widths.items()}
    )
    _write_json(meta / "info.json", info)
    whole = _stats({name: np.concatenate([e[name] for e in episodes.values()]) for name in widths})
    if (meta / "stats.json").is_file():
        _write_json(meta / "stats.json", read_json(meta / "stats.json") | whole)
    _write_episode_stats(meta, {n: _stats(labels) for n, labels in episodes.items()}, whole)


def _copy(source: Path, out: Path) -> None:
    """Links are followed, as a Hugging Face cache is made of them, and the copy can be written."""
    for path in progress(find_files(source, None), "copying", "file"):
        target = out / path.relative_to(source)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, target)


def write_lerobot(
    source: Path,
    out: Path,
    labelled: Iterable[tuple[str, Labels]],
    widths: Mapping[str, int],
    skip_bad: bool,
) -> None:
    """Rows without labels get NaN: those that training leaves out too, and those skipped."""
    with collected_notes():  # reading the videos has shown them
        found = find_episodes(source, read_info(source))
    numbers = {episode_name(number): number for number in found.places}
    episodes = {}
    for name, labels in labelled:
        path, rows = found.places[numbers[name]]
        if len(labels[LATENT]) == len(rows):
            episodes[numbers[name]] = labels
            continue
        problem = f"{path}: {name} has {len(rows)} rows, and {len(labels[LATENT])} frames of video"
        if not skip_bad:
            raise WorldloomError(f"{problem}. With --skip-bad its labels are NaN.")
        print(f"skipped {problem}")
    if not episodes:
        raise WorldloomError(f"{source}: no episode could be labelled")
    unlabelled = [name for name, number in numbers.items() if number not in episodes]
    note_each(source, "the labels of {} episode(s) without usable video are NaN", unlabelled)
    _copy(source, out)
    files = defaultdict(list)
    for number in episodes:
        files[found.places[number].path].append(number)
    # LeRobot loads every table, so even one that no episode uses needs the new columns.
    for path in set(find_files(source / "data", (".parquet",))) - found.broken.keys():
        length = pq.read_metadata(path).num_rows
        columns = {name: np.full((length, n), np.nan, np.float32) for name, n in widths.items()}
        for number in files[path]:
            for name, column in columns.items():
                column[found.places[number].rows] = episodes[number][name]
        _write_rows(out / path.relative_to(source), columns)
    _write_meta(out / "meta", episodes, widths)
