"""The parts of the `prm` report on the game's own state: positions, and steering."""

from dataclasses import replace

import cv2
import numpy as np

from worldloom.data.store.folders import read_json
from worldloom.data.worlds.atari_memory import PART_NAMES, PARTS, PLAYER, SCREEN
from worldloom.evaluation.scores import Scores
from worldloom.recipes.prm.claims import NO_STATE
from worldloom.recipes.prm.report import STRIP_STEPS, strip_stores
from worldloom.recipes.prm.results import WORST, OpenLoop
from worldloom.report.page import Figure, Part, percent, with_interval
from worldloom.report.pictures import grid_picture, line_chart
from worldloom.report.tables import Table

CONDITIONS = {
    "model": "model",
    "one_frame": "from one frame",
    "shuffled": "other actions",
    "probe": "true frames",
}
COLOURS = {PLAYER: (255, 0, 255), "ball": (0, 255, 255), "enemy": (255, 255, 0)}
RING = 10  # pixels


def _of_game(found: OpenLoop, scores: Scores, game: str) -> Scores:
    own = (found.games[scores.values.index] == game).to_numpy()
    return replace(scores, values=scores.values[own], weights=scores.weights[own])


def _cell(scores: Scores) -> str:
    return "" if scores.values.empty else with_interval(scores.estimate().within(0, np.inf), ".2f")


def _overall_part(found: OpenLoop, conditions: dict[str, str]) -> Part:
    rows = [
        [
            arm, group, part, found.games[scores[0].values.index].nunique(), *map(_cell, scores),
            found.horizon(arm, group, part, "still", "shuffled") if part == PLAYER else "",
        ]
        for part in PART_NAMES
        for arm, group in found.runs()
        for scores in [[found.at(found.state_step, arm, group, name, part) for name in conditions]]
        if not scores[0].values.empty
    ]  # fmt: skip
    figures = []
    for group in (group for group in found.groups[found.main] if found.has(PLAYER, group)):
        lines = {arm: found.curve(arm, g, "model", PLAYER) for arm, g in found.runs() if g == group}
        for name, label in (conditions | {"still": "staying still"}).items():
            if name != "model":
                lines[label] = found.curve(found.main, group, name, PLAYER)
        chart = line_chart({k: v for k, v in lines.items() if v}, "step", "the player's error")
        figures.append(Figure(chart, f"{group} games. The controls are those of {found.main}."))
    text = [
        f"A probe reads each position from the latents that are predicted {found.state_step} steps "
        "ahead. An error is a share of that of staying still, so under 1 is of use, and each game "
        f"counts the same, and for at most {WORST}. The probe on true frames is the ceiling. "
        "The horizon is the last step up to which the model beats both staying still and other "
        "actions.",
    ]
    header = ["arm", "games", "part", "number of games", *conditions.values(), "horizon"]
    return Part("Positions in the game", text, [Table(header, rows)], figures)


def _games_part(found: OpenLoop, conditions: dict[str, str]) -> Part:
    """So that no verdict rests on a choice of games."""
    units = read_json(found.folder / f"{found.main}-{found.seeds[0]}/units.json")
    others = [arm for arm in found.arms if arm != found.main]
    columns = [(found.main, name) for name in conditions] + [(arm, "model") for arm in others]
    rows = []
    for group in found.groups[found.main]:
        scores = [found.at(found.state_step, arm, group, name, PLAYER) for arm, name in columns]
        for game in found.games[scores[0].values.index].unique():
            cells = (_cell(_of_game(found, own, game)) for own in scores)
            rows.append([game, group, f"{units[game][PLAYER]:.3g}", *cells])
    text = [
        f"The player's error at step {found.state_step}, as a share of how far it moved. That "
        "distance is in the game's own units, which are pixels in Atari. Each interval stands "
        "alone, and is not widened for the number of games."
    ]
    header = ["game", "games", "moved", found.main, *list(conditions.values())[1:], *others]
    return Part("Game by game", text, [Table(header, rows)])


def score_parts(found: OpenLoop) -> list[Part]:
    if not found.has(PLAYER):
        return [Part("Positions in the game", [f"This measure is left out. {NO_STATE}"])]
    conditions = {n: label for n, label in CONDITIONS.items() if found.has(PLAYER, condition=n)}
    return [_overall_part(found, conditions), _games_part(found, conditions)]


def steering_parts(found: OpenLoop) -> list[Part]:
    if found.trials.empty:
        return []
    columns = {arm: found.steered(arm) for arm in found.arms} | {
        "random actions": found.steered(found.main, "random_success"),
        "the emulator": found.steered(found.main, "emulator_success"),
    }
    games = found.trials.game.unique()
    by_game = {game: [_of_game(found, own, game) for own in columns.values()] for game in games}
    rows = [
        [
            game,
            len(own[-1].values),
            *("" if s.values.empty else percent(s.estimate(), ".0f") for s in own),
        ]
        for game, own in (by_game | {"all": list(columns.values())}).items()
    ]
    text = [
        "The share of goals, in percent, at which the player ends near the place that the goal "
        "frame shows. Planning with the emulator is the ceiling."
    ]
    return [Part("Steering the player", text, [Table(["game", "goals", *columns], rows)])]


def _marked(frames: np.ndarray, points: dict[str, np.ndarray]) -> np.ndarray:
    """True frames (1 + T, H, W, 3) at the screen's size, with a ring at each point (T, 2)."""
    shown = [cv2.resize(frame, SCREEN[::-1], interpolation=cv2.INTER_NEAREST) for frame in frames]
    for part, own in points.items():
        for frame, point in zip(shown[1:], own.clip(-999, 999).round().astype(int), strict=True):
            cv2.circle(frame, point.tolist(), RING, COLOURS[part], 1, cv2.LINE_AA)
    return np.stack(shown)


def positions_part(found: OpenLoop, seed: int) -> Part:
    """For Atari's games, whose positions have a known place on the screen."""
    stores = strip_stores(found, seed)
    figures = []
    for record in stores[found.main].records:
        game, parts = record["name"], PARTS.get(record["rom"], {})
        true = stores[found.main].sequence(game, "true")[:]
        rows = {
            arm: _marked(
                true,
                {
                    n: p.pixels(own.sequence(game, n)[:])
                    for n, p in parts.items()
                    if own.has(game, n)
                },
            )
            for arm, own in stores.items()
            if parts and own.has(game, PLAYER)
        }
        if rows:
            steps = [0, *(step for step in STRIP_STEPS[2:] if step < len(true))]
            picture = grid_picture(np.stack(list(rows.values()))[:, steps])
            caption = f"{game}, steps {', '.join(map(str, steps))}. Rows: {', '.join(rows)}"
            figures.append(Figure(picture, caption))
    legend = (
        "The true frames of a game's first test clip. A ring marks where the model, which saw no "
        "frame after step 0, expects the player (magenta), the ball (cyan) and an enemy (yellow)."
    )
    return Part("Predicted positions", [], figures=figures, legend=legend)
