"""The work that the params of `prm` ask for."""

import math
from dataclasses import replace

from worldloom.pipeline.systems import system_named
from worldloom.prm.workload import adaptation_work
from worldloom.recipes.prm.params import PrmParams
from worldloom.training.workload import Workload


def workload(params: PrmParams) -> Workload:
    prm = params.prm
    counts = prm.play.episodes
    groups = prm.games.groups.values()
    episodes = sum(
        counts.validation
        + (counts.decoder if group == "unseen" else counts.train)
        + counts.test * (group != "other")
        for group in groups
    )
    frames = episodes * prm.play.max_frames
    work = Workload(stores={"frames": 3 * frames * math.prod(prm.play.size)})
    for name in prm.arms:
        arm = params.arm(name)
        system = system_named("prm.arms", arm.system)
        own = system.workload(arm, name, prm.decoder, prm.play.size, len(prm.games.known))
        trainings = own.trainings + adaptation_work(arm, name, prm.play.size, len(prm.games.unseen))
        work.trainings += [replace(t, runs=t.runs * len(prm.seeds)) for t in trainings]
    return work
