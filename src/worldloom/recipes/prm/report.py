"""The parts of the `prm` report on latents and on decoded frames."""

from collections.abc import Mapping

import numpy as np

from worldloom.data.store.sequences import SequenceStore
from worldloom.evaluation.horizons import FLOOR_STEP, PIXEL_STEP, error_bound
from worldloom.evaluation.intervals import Estimate
from worldloom.recipes.prm.new_games import METRIC, STARTS, NewGames
from worldloom.recipes.prm.results import OpenLoop
from worldloom.report.page import Figure, Part, in_range, with_interval
from worldloom.report.pictures import grid_picture, line_chart
from worldloom.report.tables import Table

CONDITIONS = {"model": "model", "copy": "copy first frame", "shuffled": "other actions"}
SUMMARY = {
    "latent_horizon": "horizon in latents", "flattens_at": "flattens at", "spread": "spread",
    "effective_rank": "effective rank", "within_game_share": "variance within games",
    "epsilon": "ε", "lipschitz": "L",
}  # fmt: skip
PIXEL_SCORES = {
    "l1": "L1",
    "l2": "L2",
    "psnr": "PSNR",
    "ssim": "SSIM",
    "changed_l2": "L2 on changed pixels",
}
STRIP_STEPS = (1, 2, 3, 5, 8, 15, 24, 32)
SYSTEMS = {
    "prm": "The paper's model: PRM as published",
    "prm_stable": "Our model, and not the paper's: PRM with our remedies against collapse",
    "rssm": "The paper's baseline: an RSSM for each game",
}


def _label(found: OpenLoop, arm: str, group: str = "known") -> str:
    return f"{arm} (COLLAPSED)" if found.collapsed(arm, group) else arm


def models_part(found: OpenLoop, systems: Mapping[str, str]) -> Part:
    """`systems` has each arm's."""
    rows = [[arm, system, SYSTEMS.get(system, "Yours")] for arm, system in systems.items()]
    text = [f"The headline figures are those of the arm {found.main}."]
    return Part("Whose model each arm runs", text, [Table(["arm", "system", "what it is"], rows)])


def summary_part(found: OpenLoop) -> Part:
    summaries = {run: found.summary(*run) for run in found.runs()}
    rows = [
        [_label(found, *run), run[1], *(f"{summary[key]:.3g}" for key in SUMMARY)]
        for run, summary in summaries.items()
    ]
    text = [
        "The horizon in latents is the last step up to which the model's cosine error is below "
        "copying's, with 95% confidence. Predicting a game's average does that too. The error "
        "flattens at the step that first reaches 90% of its final level, which is what the paper "
        "reports. Spread is the RMS distance of unit latents from their game's mean."
    ]
    warnings = [
        f"{arm} has COLLAPSED: its latents barely tell one frame of a game from another. Its low "
        "error in latents means nothing."
        for arm in found.arms
        if found.collapsed(arm)
    ]
    return Part(
        "Collapse",
        text,
        [Table(["arm", "games", *SUMMARY.values()], rows)],
        warnings=warnings,
    )


def _episodes_needed(new: NewGames, start: str) -> str:
    needed = new.episodes_needed(start)
    return f"more than {new.counts(start)[-1]}" if needed is None else str(needed)


def new_games_part(new: NewGames, arm: str) -> Part:
    lines = {
        start: {
            count: in_range(new.scores(start, count).estimate(), "error")
            for count in new.counts(start)
        }
        for start in STARTS
    }
    rows = [
        [
            f"{start}{' (COLLAPSED)' * new.collapsed(start, count)}",
            count,
            with_interval(error),
            with_interval(in_range(new.scores(start, count, "shuffled").estimate(), "error")),
        ]
        for start, line in lines.items()
        for count, error in line.items()
    ]
    pretrained, fresh = (_episodes_needed(new, start) for start in STARTS)
    text = [
        "To beat copying and shuffled actions in an unseen game, the pretrained model needs "
        f"{pretrained} episode(s) of it, and a fresh one {fresh}.",
        "Each model has a latent space of its own, so its error is a share of copying's there.",
    ]
    return Part(
        f"Learning a new game: {arm}",
        text,
        [Table(["start", "episodes", METRIC, "with shuffled actions"], rows)],
        [Figure(line_chart(lines, "episodes", "error over copying's"), "Under 1 beats copying")],
    )


def latent_part(found: OpenLoop) -> Part:
    figures = [
        Figure(
            line_chart(
                {label: found.curve(arm, group, c, "mse") for c, label in CONDITIONS.items()},
                "step",
                "latent MSE",
            ),
            f"{_label(found, arm, group)}, {group} games",
        )
        for arm, group in found.runs()
    ]
    text = [
        "Each arm has a latent space of its own, so compare a curve only with its own controls."
    ]
    return Part("Latent error", text, figures=figures)


def pixel_part(found: OpenLoop) -> Part:
    def row(name: str, arm: str, group: str, condition: str) -> list[str]:
        scores = {
            score: found.at(PIXEL_STEP, arm, group, condition, score) for score in PIXEL_SCORES
        }
        cells = (
            "" if own.values.empty else with_interval(in_range(own.estimate(), score))
            for score, own in scores.items()
        )
        return [name, group, *cells]

    rows = [
        row(f"{_label(found, arm, group)}: {CONDITIONS[condition]}", arm, group, condition)
        for arm, group in found.runs()
        for condition in ("model", "copy")
    ]
    rows += [row("the true first frame", found.main, g, "frozen") for g in found.groups[found.main]]
    text = [
        "The paper compares its ablations by decoded frames. Each arm has a light decoder of its "
        "own, which blurs so much that these scores barely tell models apart. Changed pixels are "
        "those that differ from the first frame."
    ]
    header = [f"step {PIXEL_STEP}", "games", *PIXEL_SCORES.values()]
    return Part("Decoded frames", text, [Table(header, rows)])


def bound_part(found: OpenLoop) -> Part:
    figures = []
    for group in found.groups[found.main]:
        summary = found.summary(found.main, group)
        real = found.curve(found.main, group, "model", "distance")
        bound = error_bound(summary["epsilon"] or 0, summary["lipschitz"] or 0, len(real))
        top = max(3 * max(point.value for point in real.values()), bound[FLOOR_STEP - 1])
        lines = {
            "error": real,
            "bound": {n: Estimate(b, None, None) for n, b in enumerate(bound, 1) if b <= top},
        }
        figures.append(
            Figure(
                line_chart(lines, "step", "latent distance"),
                f"{_label(found, found.main, group)}, {group} games",
            )
        )
    return Part(
        "Error growth",
        ["The paper's bound, ε (Lⁿ - 1) / (L - 1), with the measured ε and L."],
        figures=figures,
    )


def strip_stores(found: OpenLoop, seed: int) -> dict[str, SequenceStore]:
    """By arm, each game's first test clip. The main arm comes first."""
    return {
        arm: SequenceStore(found.folder / f"{arm}-{seed}/strips", "strips")
        for arm, _ in found.runs()
    }


def strips_part(found: OpenLoop, seed: int) -> Part:
    stores = strip_stores(found, seed)
    figures = []
    for game in stores[found.main].names():
        true = stores[found.main].sequence(game, "true")[:]
        rows = {
            arm: own.sequence(game, "decoded")[:]
            for arm, own in stores.items()
            if own.has(game, "decoded")
        }
        blank = np.full_like(true[:1], 255)
        strips = np.stack([true, *(np.concatenate([blank, row]) for row in rows.values())])
        steps = [step for step in STRIP_STEPS if step < len(true)]
        caption = f"{game}. Rows: truth, {', '.join(rows)}"
        figures.append(Figure(grid_picture(strips[:, [0, *steps]]), caption))
    shown = ", ".join(map(str, steps))
    legend = f"A game's first test clip: the last given frame, then decoded steps {shown}."
    return Part("Strips", [], figures=figures, legend=legend)
