"""One call of `worldloom fdce`, from its arguments to what it prints and writes."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from worldloom.evaluation.benchmark import destinations, output
from worldloom.evaluation.benchmark.alignment import stated_by_model
from worldloom.evaluation.benchmark.episodes import Episode, find_episodes, parse_size
from worldloom.evaluation.benchmark.foregrounds import GivenMasks, check_starts
from worldloom.evaluation.benchmark.scores import FLOORS, Scoreboard
from worldloom.evaluation.benchmark.tracking import ReferenceCache, Tracker, tracked_clips
from worldloom.evaluation.fdce.sam2_config import SegmenterConfig
from worldloom.evaluation.measures import Perceptual
from worldloom.pipeline.errors import WorldloomError
from worldloom.training.hardware import Hardware


def _lpips_for(episodes: list[Episode]) -> Perceptual:
    from worldloom.evaluation.lpips import Lpips, require_size  # torch takes a while to import

    for episode in episodes:
        require_size(episode.size, str(episode.reference.path))
    return Lpips(Hardware().torch_device())


@dataclass(frozen=True)
class Request:
    reference: Path
    generated: list[Path]
    mask: Path | None = None
    box: str | None = None
    size: str | None = None
    window: int | None = None
    segmenter: SegmenterConfig = field(default_factory=SegmenterConfig)
    tracker: str | None = None
    cache: Path | None = None
    csv: Path | None = None
    report: Path | None = None
    draw: Path | None = None
    save_masks: Path | None = None
    offset: Sequence[str] = ()
    context: Sequence[str] = ()
    crop: Sequence[str] = ()
    pair: Sequence[str] = ()
    ref_crop: str | None = None
    lpips: bool = False

    def _outputs(self) -> dict[str, Path]:
        flags = ("--csv", "--report", "--draw", "--save-masks")
        paths = (self.csv, self.report, self.draw, self.save_masks)
        return {flag: path for flag, path in zip(flags, paths, strict=True) if path}

    def _model_names(self) -> list[str]:
        """Paths as typed, kept apart from the floors' names and from one another."""
        names = list(FLOORS)
        for path in self.generated or [self.reference]:
            names.append(f"{path} ({len(names) - 1})" if str(path) in names else str(path))
        return names[len(FLOORS) :]

    def score(self) -> Scoreboard:
        if self.window is not None and self.window < 2:
            raise WorldloomError(f"--window is {self.window}, and must be at least 2 frames")
        videos = [self.reference, *self.generated]
        destinations.check_places(self._outputs(), videos, self.mask)
        tracker = Tracker(self.tracker)
        size = parse_size(self.size) if self.size else None
        stated = stated_by_model(
            len(self._model_names()),
            offset=self.offset, context=self.context, crop=self.crop, pair=self.pair,
        )  # fmt: skip
        episodes, warnings = find_episodes(videos, size, self.window, self.ref_crop, stated)
        single = episodes[0].reference.path == self.reference
        destinations.prepare(self._outputs(), episodes, single)
        lpips = _lpips_for(episodes) if self.lpips else None
        given = GivenMasks(self.mask, self.box, single)
        for model, told in enumerate(stated):
            if told.offset is None:
                warnings += check_starts(episodes, model, given)
        cache = ReferenceCache(self.cache, self.segmenter, self.tracker)
        clips = tracked_clips(episodes, given, self.segmenter, tracker, cache)
        return Scoreboard(clips, self._model_names(), warnings, bool(self.mask or self.box), lpips)

    def _write_pictures(self, board: Scoreboard) -> None:
        from worldloom.evaluation.benchmark import pictures  # Matplotlib takes a while to import

        if self.save_masks:
            pictures.save_masks(board.clips, self.save_masks)
        if self.report:
            pictures.write_report(board, self.reference, self.report)
        if self.draw:
            single = board.clips[0].episode.reference.path == self.reference
            pictures.draw_tracks(board.clips, self.draw, single)

    def run(self, as_json: bool) -> None:
        board = self.score()
        print(output.as_json(board) if as_json else output.as_text(board), flush=True)
        for warning in board.warnings:
            print(f"warning: {warning}", file=sys.stderr)
        if self.csv:
            output.write_csv(board, self.csv)
        if self.save_masks or self.report or self.draw:
            self._write_pictures(board)
        if not board.scored:
            first = board.table.iloc[0]
            raise WorldloomError(f"nothing could be scored. {first['name']}: {first.note}")
