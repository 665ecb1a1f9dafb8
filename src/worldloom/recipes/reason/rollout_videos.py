"""Videos of what a predictor expects. It predicts slots, so their objects are cut out and moved."""

import cv2
import numpy as np

from worldloom.data.store.checkpoints import load_configured
from worldloom.data.store.sequences import SequenceStore
from worldloom.encoders.base import SavedEncoder
from worldloom.evaluation.interventions import first_collisions, graded_videos
from worldloom.evaluation.slot_rollouts import positions_of
from worldloom.predictors.base import SlotPredictor
from worldloom.recipes.reason import paths
from worldloom.recipes.reason.runs import Runs
from worldloom.report.page import Figure
from worldloom.report.pictures import side_by_side

FRAMES = 8
FPS = 4
MAX_OBJECT_SHARE = 0.2  # of the frame; a larger mask is background
_BRUSH = np.ones((3, 3), np.uint8)


def moved_objects(frame: np.ndarray, masks: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """(T, H, W, 3): a frame whose objects `masks` (K, H, W) are shifted by `moves` (T, K, 2).

    An object whose move is NaN is left out.
    """
    holes = cv2.dilate(masks.astype(np.uint8).max(0), _BRUSH, iterations=3)
    video = np.repeat(cv2.inpaint(frame, holes, 3, cv2.INPAINT_TELEA)[None], len(moves), 0)
    for time, index in np.argwhere(np.isfinite(moves[..., 0])):
        shift = np.c_[np.eye(2), moves[time, index]]
        layer = np.dstack([frame, 255 * masks[index].astype(np.uint8)])
        layer = cv2.warpAffine(layer, shift, frame.shape[1::-1])
        cover = layer[..., 3:] / 255
        video[time] = cover * layer[..., :3] + (1 - cover) * video[time]
    return video


class RolloutVideos:
    """For the main arm, on the first test videos that allow them. None is chosen for its result."""

    def __init__(self, runs: Runs, encoder: SavedEncoder | None, episodes: SequenceStore) -> None:
        name = runs.arms[runs.main]["encoder"]
        checkpoint = paths.PREDICTORS / f"{runs.main}-{runs.seeds[0]}"
        self.episodes = episodes
        self.encoder = encoder
        self.slots = SequenceStore(paths.SLOTS / name, "slots")
        self.objects = SequenceStore(paths.OBJECTS / name, "objects")
        self.predictor: SlotPredictor = load_configured(checkpoint, "reason.arms", runs.main)
        self.span = self.predictor.config.history_span
        self.possible = encoder and self.objects.details.get("probe_bias")

    def _moves(self, history: np.ndarray, frames: int) -> np.ndarray:
        """(frames, N, 2) in pixels, from the history's last frame."""
        future = self.predictor.rollout(history, frames).numpy()
        return positions_of(future, self.objects) - positions_of(history[-1], self.objects)

    def _video(self, name: str, cut: int, history: np.ndarray, *moves: np.ndarray) -> str:
        """The true video, beside its history followed by each of `moves` (frames, N, 2)."""
        true = self.episodes.sequence(name, "frames")[cut - self.span : cut + len(moves[0])]
        seen = true[: self.span]
        assert self.encoder
        labels = self.encoder.segment(history[-1:], true.shape[1:3])[0]
        masks = labels == np.arange(history.shape[1])[:, None, None]
        masks &= masks.mean((1, 2), keepdims=True) < MAX_OBJECT_SHARE
        panels = [np.concatenate([seen, moved_objects(seen[-1], masks, each)]) for each in moves]
        return side_by_side([true, *panels], FPS)

    def futures(self, count: int) -> list[Figure]:
        """From just before a video's first collision where that is known, and else its middle."""
        figures = []
        for name in self.slots.names("test")[: count if self.possible else 0]:
            video = self.slots.sequence(name, "slots")[:]
            frames = min(FRAMES, len(video) - self.span)
            cut = max(self.span, (len(video) - frames) // 2)
            if self.objects.has(name, "collisions"):
                hits = self.objects.sequence(name, "collisions")[:].max((1, 2))
                cut = self.span + hits[self.span + 1 : len(video) - frames + 2].argmax()
            history = video[cut - self.span : cut]
            caption = f"{name}: true, and predicted from frame {cut} on"
            uri = self._video(name, cut, history, self._moves(history, frames))
            figures.append(Figure(uri, caption))
        return figures

    def removals(self, count: int) -> list[Figure]:
        figures: list[Figure] = []
        if not self.possible:
            return figures
        for name, video, truth in graded_videos(self.slots, self.objects, "without", "removals"):
            if len(figures) == count:
                break
            for hit, removed, _ in list(first_collisions(truth, self.span, FRAMES))[:1]:
                history, owners = video[hit - self.span : hit], truth["owners"][hit - 1]
                edited = self._moves(np.delete(history, owners[removed], 1), FRAMES)
                edited = np.insert(edited, owners[removed], np.nan, 1)
                positions = truth["without"][hit - 1 : hit + FRAMES, removed]
                moves = (positions[1:] - positions[0]) * self.objects.details["size"][::-1]
                rerun = np.full_like(edited, np.nan)
                rerun[:, owners[owners >= 0]] = moves[:, owners >= 0]
                caption = f"{name}: true; predicted without one object; the simulator's rerun"
                figures.append(Figure(self._video(name, hit, history, edited, rerun), caption))
        return figures
