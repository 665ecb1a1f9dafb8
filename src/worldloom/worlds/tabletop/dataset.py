"""Writing the tabletop world as two folders of videos, in the layout that users' folders have."""

from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from pydantic import Field, PositiveFloat, ValidationError, model_validator

from worldloom.pipeline.params import MAX_SIDE, Section
from worldloom.pipeline.progress import progress
from worldloom.store.video_files import write_video
from worldloom.worlds.tabletop.rendering import Nuisance, render
from worldloom.worlds.tabletop.skills import CAPTIONS, COLOURS, LOOSE, Script
from worldloom.worlds.tabletop.sprites import Body, Colour


class BodyCounts(Section):
    human: int = Field(ge=3)
    robot: int = Field(ge=3)


COMMAND_DIM = 4  # the hand's x, y, angle and grip


class TabletopConfig(Section):
    videos: BodyCounts
    size: int = Field(ge=32, le=MAX_SIDE, multiple_of=2)
    fps: PositiveFloat
    frames: int = Field(ge=2)
    missing_captions: float = Field(ge=0, le=1)
    nuisance: Nuisance
    bodies: dict[Body, dict[str, float]] = Field(default_factory=dict)  # their own nuisances

    def nuisance_of(self, body: Body) -> Nuisance:
        return Nuisance(**self.nuisance.model_dump() | self.bodies.get(body, {}))

    @model_validator(mode="after")
    def _bodies_name_nuisances(self) -> Self:
        for body in self.bodies:
            try:
                self.nuisance_of(body)
            except ValidationError as error:
                fault = error.errors()[0]
                raise ValueError(f"bodies.{body}.{fault['loc'][0]}: {fault['msg']}") from None
        return self


def random_colours(rng: np.random.Generator) -> tuple[dict[str, str], dict[str, Colour]]:
    """For each thing, a colour's name and its value."""
    names = dict(zip(("distractor", *LOOSE), rng.permutation(list(COLOURS)), strict=True))
    return names, {thing: COLOURS[name] for thing, name in names.items()}


def _write_episode(
    path: Path, body: Body, config: TabletopConfig, rng: np.random.Generator
) -> list[dict[str, Any]]:
    """Write the video, its truth and the robot's actions. Returns its rows of captions.csv."""
    script = Script(rng)
    skills = script.run(config.frames)
    names, colours = random_colours(rng)
    rendered = render(script.steps, body, colours, config.nuisance_of(body), config.size, rng)
    write_video(path, rendered.frames, config.fps)
    np.savez_compressed(
        path.with_suffix(".truth.npz"),
        masks=rendered.masks,
        tracks=rendered.tracks,
        visible=rendered.visible,
        **rendered.parts,  # type: ignore[arg-type]
    )
    if body == "robot":
        np.save(
            path.with_suffix(".actions.npy"), np.array([s.hand for s in script.steps], np.float32)
        )
    return [
        {
            "video": path.name,
            "start": skill.start / config.fps,
            "stop": skill.stop / config.fps,
            "caption": rng.choice(CAPTIONS[skill.primitive]).format(**names)
            if rng.random() >= config.missing_captions
            else "",
        }
        for skill in skills
    ]


def write_tabletop(folder: Path, config: TabletopConfig, seed: int) -> None:
    """Write `folder/human`, which has no actions, and `folder/robot`."""
    for number, (body, count) in enumerate(config.videos):
        episodes = Parallel(n_jobs=-1, return_as="generator")(
            delayed(_write_episode)(folder / body / f"{index:05d}.mp4", body, config, rng)
            for index, rng in enumerate(np.random.default_rng([seed, number]).spawn(count))
        )
        rows = [
            row for rows in progress(episodes, f"simulating {body}", "video", count) for row in rows
        ]
        pd.DataFrame(rows).to_csv(folder / body / "captions.csv", index=False)
