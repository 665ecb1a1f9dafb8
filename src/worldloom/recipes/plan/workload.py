"""The work that the params of `plan` ask for."""

from functools import partial
from pathlib import Path

from worldloom.data.sources.layouts import read_source
from worldloom.pipeline.systems import system_named
from worldloom.recipes.extents import encoding_work, of_recordings, of_world, sized
from worldloom.recipes.plan.params import PlanParams
from worldloom.recipes.plan.paths import WORLD
from worldloom.training.workload import MadeUp, Training, Workload


def workload(params: PlanParams) -> Workload:
    plan = params.plan
    controls = params.task.controls
    data = of_world(plan.world.episodes + plan.world.moving_clips, plan.world.frames)
    if Path(plan.source) != WORLD:
        data = of_recordings(read_source(Path(plan.source)).values())
    work = encoding_work("plan.encoders", params.encoders, params.layout, data, plan.decode.size)
    for name in plan.arms:
        arm = params.arm(name)
        system = system_named("plan.arms", arm.system)
        layout = sized(params.layout(arm.encoder), params.encoders.get(arm.encoder))
        if not (layout.num_slots and layout.slot_dim):
            work.notes.append(f"{name} is left out: its slots' size is known once they are made")
        elif system.has_model:
            rows = (
                (layout.num_slots, layout.slot_dim),
                (controls.proprio_dim,),
                (controls.action_dim * arm.predictor.frameskip,),
            )
            inputs = [MadeUp((arm.predictor.history + 1, *row)) for row in rows]
            make = partial(system.make, arm, layout, "", controls)
            work.trainings.append(Training(name, arm.train, make, inputs, len(plan.seeds)))
    return work
