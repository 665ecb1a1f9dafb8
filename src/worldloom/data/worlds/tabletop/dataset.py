"""The tabletop world as two folders of videos, and scripted policies of differing skill."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from pydantic import Field, NonNegativeFloat, PositiveFloat, ValidationError, model_validator

from worldloom.data.store.video_files import write_video
from worldloom.data.worlds.tabletop.rendering import Nuisance, render
from worldloom.data.worlds.tabletop.skills import CAPTIONS, COLOURS, LOOSE, Script
from worldloom.data.worlds.tabletop.sprites import Body, Colour
from worldloom.pipeline.params import MAX_SIDE, Section
from worldloom.pipeline.progress import progress

SKILLS = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)
# At no skill: the spread of the aim, in frame widths, and the chance of letting go on the way.
AIM_ERROR, FUMBLE_CHANCE = 0.15, 0.5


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
    strengths: list[NonNegativeFloat] = Field(default=[1], min_length=1)  # videos take them in turn

    def strength_of(self, video: str) -> float:
        """The factor on the shake, lighting and distractor of a video, by its name or path."""
        return self.strengths[int(Path(video).stem) % len(self.strengths)]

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
    usual, strength = config.nuisance_of(body), config.strength_of(path.name)
    varied = {key: strength * getattr(usual, key) for key in ("shake", "lighting", "distractor")}
    rendered = render(
        script.steps, body, colours, usual.model_copy(update=varied), config.size, rng
    )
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


@dataclass(frozen=True)
class Scene:
    """The first `frame`; in frame widths, the `block` and the `bowl` (2,); and for each of SKILLS,
    the robot's `commands` (P, T, 4) and the block's `distances` (P,) from the bowl at the end."""

    frame: np.ndarray
    block: np.ndarray
    bowl: np.ndarray
    commands: np.ndarray
    distances: np.ndarray


def _attempt(
    script: Script, skill: float, frames: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The commands (frames, 4), and where the block ends."""
    aim = script.poses["bowl"][:2] + (1 - skill) * AIM_ERROR * rng.standard_normal(2)
    commands = np.zeros((frames, COMMAND_DIM), np.float32)
    commands[:, :2] = (aim.clip(0.15, 0.85) - script.hand[:2]) / frames
    held = frames
    if rng.random() < (1 - skill) * FUMBLE_CHANCE:
        held = int(rng.integers(1, frames))
        commands[max(0, held - 2) : held, 3] = -1 / min(2, held)
    return commands, script.poses["block"][:2] + commands[:held, :2].sum(0)


def stage_scene(nuisance: Nuisance, size: int, frames: int, rng: np.random.Generator) -> Scene:
    script = Script(rng)
    script.take("block")
    # A first frame has no shake to speak of, and without it the block is where the script says.
    steady = nuisance.model_copy(update={"shake": 0.0, "follow": 0.0})
    first = render(script.steps[-1:], "robot", random_colours(rng)[1], steady, size, rng).frames[0]
    commands, ends = map(
        np.stack, zip(*(_attempt(script, skill, frames, rng) for skill in SKILLS), strict=True)
    )
    block, bowl = script.poses["block"][:2], script.poses["bowl"][:2]
    return Scene(first, block, bowl, commands, np.linalg.norm(ends - bowl, axis=1))
