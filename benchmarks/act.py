"""How long `Planner.act` takes in one episode of gym-pusht. Run it where `plan` has been built."""

import time

import numpy as np

import worldloom
from worldloom.data.store.controls import PUSHER, VELOCITY
from worldloom.data.store.folders import read_json
from worldloom.planning.goals import moment_of, read_goals
from worldloom.planning.pusht import PushT
from worldloom.recipes.plan import paths

EPISODES, STEPS = 20, 50


def main() -> None:
    name = read_json(paths.ARMS / "cjepa.json")["arm"]["encoder"]
    predictor = worldloom.load_model(paths.PREDICTORS / "cjepa-0")
    encoder = worldloom.load_model(paths.ENCODERS / name)
    env = PushT().env((96, 96))
    seconds = []
    for goal in read_goals(paths.GOALS)[0][:EPISODES].itertuples():
        env.restore(moment_of(goal, "goal"))
        planner = worldloom.Planner(predictor, encoder, env.render())
        env.restore(moment_of(goal))
        for _ in range(STEPS):
            frame = env.render()
            state = env.state()
            began = time.perf_counter()
            target = planner.act(frame, state[PUSHER], state[VELOCITY])
            seconds.append(time.perf_counter() - began)
            env.step(target - state[PUSHER])
    calls = 1000 * np.reshape(seconds, (-1, predictor.config.frameskip))
    median, slow = np.percentile(calls[:, 0], [50, 95])
    print(f"A call that plans: median {median:.0f} ms, 95% under {slow:.0f} ms")
    print(f"Any call: median {np.median(calls):.2f} ms, mean {calls.mean():.0f} ms")


if __name__ == "__main__":
    main()
