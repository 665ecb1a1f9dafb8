"""Which videos of two folders belong together, as `0_gt` and `0_pred` do."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path

from worldloom.evaluation.benchmark.footage import Footage, find_footage
from worldloom.pipeline.errors import WorldloomError

TRUE = {"gt", "gnd", "groundtruth", "truth", "true", "real", "ref", "reference", "target", "orig",
        "original"}  # fmt: skip
GENERATED = {"pred", "preds", "predict", "predicted", "prediction", "predictions", "gen", "fake",
             "generated", "generation", "output", "rollout", "recon"}  # fmt: skip
SIDE_BY_SIDE = {"merged", "concat", "combined", "compare", "comparison", "grid", "vs"}

Words = tuple[str, ...]


def _words(name: str) -> Words:
    """In lower case, and with no zeros before a number."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()
    found = re.findall(r"\d+|[^\W\d_]+", re.sub(r"ground[\W_]truth", "gt", spaced))
    return tuple(word.lstrip("0") or "0" for word in found)


def without_role(name: str) -> Words:
    return tuple(word for word in _words(name) if word not in TRUE | GENERATED)


def _without_tags(names: Collection[str], others: Collection[str], numbered: bool) -> list[Words]:
    """Less each word that all of `names` have and no other has, such as a model's name. If tags
    are `numbered`, so goes a number that always follows one, as in `seed42`."""
    each = [without_role(name) for name in names]
    theirs = {word for name in others for word in _words(name)}
    tags = {word for word in set.intersection(*map(set, each)) - theirs if not word.isdigit()}
    always = set.intersection(*(set(pairwise(words)) for words in each))
    settings = {pair for pair in always if numbered and pair[0] in tags and pair[1].isdigit()}
    return [
        tuple(pair[1] for pair in pairwise(("", *words)) if pair[1] not in tags
              and pair not in settings)
        for words in each
    ]  # fmt: skip


def _keys(names: Collection[str], others: Collection[str]) -> Iterator[dict[Words, str]]:
    """Ever looser readings of the names. A reading that two of them share stands for neither."""
    plain: list[Callable[[str], Words]] = [
        lambda name: (name,),
        lambda name: (name.casefold(),),
        _words,
        lambda name: ("", *without_role(name)),
    ]
    readings = [[read(name) for name in names] for read in plain]
    readings += [_without_tags(names, others, numbered) for numbered in (False, True)]
    for keys in readings:
        uses = Counter(keys)
        yield {key: name for key, name in zip(keys, names, strict=True) if key and uses[key] == 1}


def partners(names: Collection[str], others: Collection[str]) -> dict[str, str]:
    """For each of `names` that has one, its partner among `others`."""
    found: dict[str, str] = {}
    if names and others:
        for ours, theirs in zip(_keys(names, others), _keys(others, names), strict=True):
            taken = set(found.values())
            found |= {
                name: theirs[key]
                for key, name in ours.items()
                if key in theirs and name not in found and theirs[key] not in taken
            }
    return found


def _role(words: Words, common: set[str]) -> set[str] | None:
    """The ends of a name count first, as in `pick_target_pred`."""
    own = [word for word in (*words[-1:], *words) if word not in common]
    if SIDE_BY_SIDE.intersection(own):
        return SIDE_BY_SIDE
    return next((role for word in own for role in (TRUE, GENERATED) if word in role), None)


def true_and_generated(names: Collection[str]) -> tuple[list[str], list[str]] | None:
    """The two kinds, if a folder holds both. Its videos that show them side by side are neither."""
    words = {name: _words(name) for name in names}
    common = set.intersection(*map(set, words.values()))
    true, generated, unmarked = (
        [name for name in names if _role(words[name], common) is role]
        for role in (TRUE, GENERATED, None)
    )
    for sides in ((true, generated), (true, unmarked), (unmarked, generated)):
        if 2 * len(partners(*sides)) > len(sides[0]):
            return sides
    return None


def _videos_in(side: Mapping[str, Footage]) -> list[str]:
    """Beside video files, a folder of images that has no partner is taken for something else."""
    return [name for name in side if not side[name].images] or list(side)


def _by_name(
    folders: Sequence[Path], found: Sequence[Mapping[str, Footage]], warnings: list[str]
) -> dict[str, list[Footage]]:
    """Under each reference's name, it and then each model's video."""
    sides = []
    for number, side in enumerate(found):
        kinds = true_and_generated(side)
        sides.append({name: side[name] for name in kinds[number > 0]} if kinds else side)
    true, *models = sides
    matches = [partners(_videos_in(true), _videos_in(side)) for side in models]
    matches = [partners(true, side) | match for side, match in zip(models, matches, strict=True)]
    names = dict.fromkeys(_videos_in(true))
    for folder, side, match in zip(folders[1:], models, matches, strict=True):
        back = {theirs: ours for ours, theirs in match.items()}
        if lacking := [name for name in _videos_in(side) if name not in back]:
            raise _no_partner(folders[0], folder, lacking)
        names |= dict.fromkeys(back[name] for name in _videos_in(side))
    matches.insert(0, {name: name for name in true})
    videos = {
        name: [side[match[name]] for side, match in zip(sides, matches, strict=True)]
        for name in true
        if all(name in match for match in matches)
    }
    names |= dict.fromkeys(n for n in videos if all(len(video.images) > 1 for video in videos[n]))
    for folder, side, match in zip(folders, sides, matches, strict=True):
        if lacking := [name for name in names if name not in match]:
            raise _no_partner(folder, folders[0], lacking)
        if others := sorted(set(side) - {match[name] for name in names}):
            warnings.append(
                f"{folder}: {len(others)} folder(s) of images, such as {others[0]}, are not scored."
            )
    return {name: videos[name] for name in names}


def _no_partner(folder: Path, other: Path, lacking: list[str]) -> WorldloomError:
    return WorldloomError(
        f"{folder}: has no video named {lacking[0]}, as {other} has ({len(lacking)} lack a "
        "partner). Videos are paired by their path in the folder, less the suffix and words such "
        "as gt and pred."
    )


def paired_videos(
    paths: Sequence[Path], warnings: list[str]
) -> dict[tuple[str, str], list[Footage]]:
    """By name and stem, the reference and then each model's video."""
    found = [find_footage(path) for path in paths]
    if len(paths) == 1:
        if isinstance(found[0], Footage) or not true_and_generated(found[0]):
            raise WorldloomError(
                f"{paths[0]}: name a model's video or folder after it. A folder can stand alone "
                "only if it holds both kinds, with names such as 0_gt and 0_pred."
            )
        paths, found = [*paths] * 2, found * 2
    singles = [side for side in found if isinstance(side, Footage)]
    folders = [side for side in found if not isinstance(side, Footage)]
    if singles and folders:
        several = next(path for path, side in zip(paths, found, strict=True) if side is folders[0])
        raise WorldloomError(
            f"{singles[0].path} is one video, and {several} a folder of videos. Give two videos or "
            "two folders."
        )
    if singles:
        reference = paths[0].resolve() if singles[0].images else paths[0]
        name = paths[1].name if len(paths) == 2 and not singles[1].images else reference.name
        return {(name, reference.name if singles[0].images else reference.stem): singles}
    return {(name, name): videos for name, videos in _by_name(paths, folders, warnings).items()}
