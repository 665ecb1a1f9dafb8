"""The report's part on hiding and removing objects."""

import cv2
import numpy as np
import pandas as pd

from worldloom.recipes.reason.claims import NO_TRUTH
from worldloom.report.page import Figure, Part, Table, score_cell
from worldloom.report.pictures import PANEL_HEIGHT, side_by_side
from worldloom.stats.settings import unlike_tests
from worldloom.store.sequences import SequenceStore

COLUMNS = {
    "influence_auroc": "AUROC of influence",
    "distance_auroc": "AUROC of distance",
    "edited_error": "error with the slot out",
    "unedited_error": "error with the slot in",
}
WHITE, RED = (255, 255, 255), (255, 60, 60)
FPS = 2


def _graph_video(frames: np.ndarray, masks: np.ndarray, edges: pd.DataFrame, scale: float) -> str:
    """At each window's last seen frame: arrows as thick as the influence, and the true pairs."""
    panels: list[list[np.ndarray]] = [[], []]
    for frame, pairs in edges.groupby("frame"):
        zoom = PANEL_HEIGHT / frames.shape[1]
        picture = cv2.resize(frames[frame], None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
        found = picture
        true = picture.copy()
        for pair in pairs.itertuples():
            start, end = (
                np.rint(zoom * (np.argwhere(masks[frame] == label + 1).mean(0)[::-1] + 0.5))
                .astype(int)
                .tolist()
                for label in (pair.hidden, pair.affected)
            )
            if (thickness := min(4, round(2 * pair.influence / scale))) > 0:
                cv2.arrowedLine(found, start, end, WHITE, thickness, cv2.LINE_AA, tipLength=0.15)
            if pair.collide:
                cv2.line(true, start, end, RED, 2, cv2.LINE_AA)
        panels[0].append(found)
        panels[1].append(true)
    return side_by_side([np.stack(panel) for panel in panels], FPS)


def causal_part(
    results: pd.DataFrame,
    arms: list[str],
    edges: pd.DataFrame,
    episodes: SequenceStore,
    truth: SequenceStore,
    count: int,
    removals: list[Figure],
) -> Part:
    """`edges` are the influences of the main arm's first seed."""
    title = "Hiding and removing objects"
    if edges.empty:
        return Part(title, [f"This is left out. {NO_TRUTH}"])
    rows = [[arm, *(score_cell(results, arm, column) for column in COLUMNS)] for arm in arms]
    scale = max(edges.influence.abs().quantile(0.9), 1e-12)
    figures = [
        Figure(
            _graph_video(
                episodes.sequence(name, "frames")[:],
                truth.sequence(name, "masks")[:],
                edges[edges.episode == name],
                scale,
            ),
            name,
        )
        for name in edges.episode.unique()[:count]
    ]
    text = [
        "Influence is how much hiding one object's history worsens the prediction of another. Its "
        "AUROC is the chance that a pair about to collide has more of it than another pair of the "
        "same video; 0.5 is chance. The control ranks pairs by their true distance.",
        "For the errors, an object's slot is taken out just before its first collision. They are "
        "how far its partner's predicted movement is from the simulator's rerun without the "
        "object, in decoded pixels.",
        *unlike_tests(results, COLUMNS, arms),
        "The videos of three panels show a removal. The last two panels move cut-outs of the "
        "objects, as the predictor and as the simulator move them.",
        "In the others, arrows run from the hidden object to the one that it affects, "
        "and are as thick as the influence. Red lines, beside them, join the pairs that are about "
        "to collide.",
    ]
    return Part(title, text, [Table(["arm", *COLUMNS.values()], rows)], [*removals, *figures])
