"""Side by side with stable-worldmodel: python benchmarks/peer.py [NAME...]

`make bench` runs it in an environment that has both packages, so both sides use one torch.
"""

import io
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import redirect_stdout
from functools import partial
from itertools import islice
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import stable_worldmodel as swm
import torch
from gymnasium.spaces import Box
from timing import DEFAULT, PARAMS, Figures, PushTGoals, run_benches, seconds
from torch import Tensor
from torch.utils.data import DataLoader

from worldloom.data.store.sequences import Joined, SequenceStore
from worldloom.planning.controller import Controller
from worldloom.recipes.plan import paths as plan
from worldloom.training.kernels import keep_freed_memory
from worldloom.training.sampling import batches
from worldloom.training.windows import split_windows

GOALS = 60
# Samples and rounds, up to the peer's default. Each search is about twice the one before.
SEARCHES = [
    (8, 3), (12, 4), (16, 5), (24, 6), (32, 8),
    (56, 10), (100, 12), (150, 15), (200, 20), (300, 30),
]  # fmt: skip
SUCCESS = 0.8  # that both must reach
PATIENCE = 20  # the peer climbs no further once it has taken this many times as long as we did
EQUAL = 32, 8  # the search at which both are timed, with no early stop
REPEATS = 3
WINDOW, BATCH, BATCHES = 4, 128, 100


class PeerPlanner(Controller):
    """The peer's CEM and policy, on our encoder, predictor, cost and limit on actions.

    So a candidate costs the same on both sides. It solves all goals in one batch, as we do.
    """

    def start(self, execute: int, hold: bool) -> "PeerPlanner":
        """It replans after `execute` blocks. With `hold`, it searches one action for each."""
        cem, count = self.config.cem, len(self.goals)
        solver = swm.solver.CEMSolver(self, count, cem.samples, cem.std, cem.rounds, cem.elites)
        self.block = 1 if hold else self.steps
        config = swm.PlanConfig(self.config.horizon, execute, action_block=self.block)
        self.policy = swm.policy.WorldModelPolicy(solver, config)
        one, every = (Box(-np.inf, np.inf, shape) for shape in ((2,), (count, 2)))
        envs = SimpleNamespace(num_envs=count, action_space=every, single_action_space=one)
        self.policy.set_env(envs)
        return self

    def _limited(self, plans: Tensor) -> Tensor:
        limit = self.config.cem.limit or np.inf
        return plans.clamp(-limit, limit)

    def get_cost(self, info: dict[str, Tensor], candidates: Tensor) -> Tensor:
        plans = self._limited(candidates.unflatten(-1, (self.block, -1)))
        return self.cost_of(plans, info["episode"][:, 0])

    @torch.inference_mode()
    def next_block(self, observations: np.ndarray, proprio: np.ndarray) -> np.ndarray:
        began = time.perf_counter()
        self.observe(observations, proprio)
        self.cost_of, info = self.objective(), {"episode": np.arange(len(proprio))}
        with redirect_stdout(io.StringIO()):  # it prints each search's time
            actions = np.stack([self.policy.get_action(info) for _ in range(self.block)], 1)
        self.seconds += time.perf_counter() - began
        block = self._blocks(self._limited(torch.from_numpy(actions))[:, None])
        self.taken = torch.cat([self.taken, block], 1)[:, 1:]
        return block.view(len(block), self.steps, -1).numpy()


class Found(NamedTuple):
    seconds: float  # first, so that the least is the quickest
    success: float


def _sizes(samples: int, rounds: int) -> Figures:
    return {"samples": samples, "rounds": rounds, "elites": max(4, samples // 10)}


def bench_peer_plan() -> Figures:
    """Each planner climbs one ladder of searches until it reaches `SUCCESS`. That run is timed.

    The peer may replan after every block, or after all five as in its own Push-T evaluation. The
    quicker of the two counts. Holding an action for a block is an idea of ours, and is given apart.
    """
    goals, tries = PushTGoals(GOALS), list[Figures]()

    def ours(search: tuple[int, int], **cem: Any) -> Controller:
        return goals.controller(**_sizes(*search), **cem)

    def theirs(search: tuple[int, int], execute: int = 5, hold: bool = False) -> Controller:
        return goals.controller(PeerPlanner, **_sizes(*search)).start(execute, hold)

    def least(name: str, make: Callable[..., Controller], limit: float = np.inf) -> Found:
        """Past `limit` seconds or the ladder's top, it gives up, and so understates the time."""
        for search in SEARCHES:
            success, took = goals.tried(make(search))
            tries.append({"planner": name, **_sizes(*search), "success": success, "seconds": took})
            print(*tries[-1].values(), flush=True)
            if success >= SUCCESS or took > limit:
                break
        return Found(took, success)

    def timed(*makers: Callable[[], Controller]) -> list[float]:
        """Medians, of runs in turn."""
        runs = [[goals.tried(make())[1] for make in makers] for _ in range(REPEATS)]
        return np.median(runs, 0).tolist()

    own = least("ours", ours)
    peer = least("peer", theirs, PATIENCE * own.seconds)
    peer = min(peer, least("peer, replanning each block", partial(theirs, execute=1), peer.seconds))
    holding = min(peer, least("peer, holding actions", partial(theirs, hold=True), peer.seconds))
    equal = timed(partial(theirs, EQUAL, 1), partial(ours, EQUAL, min_gain=None, solver="cem"))
    ratio = peer.seconds / own.seconds * (own.success >= SUCCESS)
    return {
        "ratio": ratio, "peer_seconds": peer.seconds, "seconds": own.seconds,
        "peer_success": peer.success, "success": own.success,
        "ratio_if_it_holds_actions": ratio * holding.seconds / peer.seconds,
        "equal_search_ratio": equal[0] / equal[1],
        "equal_search_peer_seconds": equal[0], "equal_search_seconds": equal[1],
        "tries": tries,
    }  # fmt: skip


def _peer_readers(folder: Path, episodes: SequenceStore) -> Iterator[tuple[str, Any]]:
    """The training episodes in each of its formats for random windows, and then also in memory."""
    for name, file in (("lance", "play.lance"), ("hdf5", "play.h5")):
        kind = swm.data.get_format(name)
        with kind.open_writer(folder / file) as writer:
            writer.write_episodes(
                {
                    "pixels": list(episodes.sequence(own, "frames")[:]),
                    "action": list(episodes.sequence(own, "actions")[:]),
                }
                for own in episodes.names("train")
                if episodes.has(own, "actions")
            )
        for label, cached in ((name, []), (f"{name}_in_memory", ["pixels", "action"])):
            yield label, kind.open_reader(folder / file, num_steps=WINDOW, keys_to_cache=cached)


def bench_peer_loader() -> Figures:
    """Random windows of frames and actions, with no worker. The ratio is to its quickest way."""
    keep_freed_memory()  # as our training does, and here for both sides
    episodes = SequenceStore(plan.EPISODES, "episodes")

    def per_batch(loaded: Callable[[], Iterable[Any]]) -> float:
        return seconds(lambda: sum(1 for _ in islice(loaded(), BATCHES)), 5) / BATCHES

    with tempfile.TemporaryDirectory(dir=".") as folder:
        peer = {
            f"peer_{name}_seconds": per_batch(partial(DataLoader, reader, BATCH, shuffle=True))
            for name, reader in _peer_readers(Path(folder), episodes)
        }
    sampler = split_windows(Joined(episodes), ["frames", "actions"], WINDOW)[0]
    ours = partial(batches, sampler, 0, BATCH, range(BATCHES))
    from_store = per_batch(ours)
    sampler.cache(DEFAULT, BATCH * PARAMS["plan"]["train"]["steps"])
    cached = per_batch(ours)
    own = {"seconds": cached, "from_the_store_seconds": from_store}
    return {"ratio": min(peer.values()) / cached} | own | peer


if __name__ == "__main__":
    run_benches({"peer_plan": bench_peer_plan, "peer_loader": bench_peer_loader})
