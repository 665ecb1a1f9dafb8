"""How well a few labelled episodes teach the robot's commands: from latents, or from flow."""

from collections.abc import Mapping

import numpy as np

from worldloom.cdlam.bridge import explained_shares, fit_reader, in_context, mean_share
from worldloom.data.store.sequences import Joined
from worldloom.evaluation.latent_actions.motion import flow_summary
from worldloom.pipeline.progress import progress

REPEATS = 8  # choices of the labelled episodes, at most
POOL = 2  # times the largest count: the training episodes that they are chosen from


def _flow_codes(
    data: Joined, pool: list[str], test: list[str], width: int
) -> dict[str, np.ndarray]:
    """The flow's main components, as many as a latent has values. Finding them takes no labels."""
    summaries = {
        name: flow_summary(data.sequence(name, "frames")[:])
        for name in progress(pool + test, "optical flow", "video")
    }
    components = np.linalg.eigh(np.cov(np.concatenate([summaries[n] for n in pool]).T)).eigenvectors
    return {name: summary @ components[:, -width:] for name, summary in summaries.items()}


def few_label_scores(
    data: Joined, counts: list[int], context: int, seed: int
) -> dict[str, np.ndarray]:
    """Each test video's R² as `labels_<n>_r2` and `flow_labels_<n>_r2`, for each of the `counts`
    that the training videos reach, and their means as `few_labels_r2` and `flow_few_labels_r2`.

    Every arm of a seed gets the same labelled episodes.
    """
    rng = np.random.default_rng(seed)
    training, test = (data.having("commands", split) for split in ("train", "test"))
    if not (counts := [count for count in counts if count <= len(training)]):
        return {}
    pool = rng.permutation(training)[: max(POOL * max(counts), REPEATS * min(counts))].tolist()
    commands, latents = (
        {name: data.sequence(name, key)[:-1] for name in pool + test}
        for key in ("commands", "latents")
    )
    codes = {"": latents, "flow_": _flow_codes(data, pool, test, latents[pool[0]].shape[1])}

    def score(inputs: Mapping[str, np.ndarray], labelled: np.ndarray) -> np.ndarray:
        weights = fit_reader(((inputs[name], commands[name]) for name in labelled), context)
        guesses = (in_context(inputs[name], context) @ weights for name in test)
        return mean_share(explained_shares(guesses, (commands[name] for name in test)))

    scores = {}
    for count in counts:
        choices = np.reshape(pool[: count * min(REPEATS, len(pool) // count)], (-1, count))
        for prefix, inputs in codes.items():
            found = [score(inputs, labelled) for labelled in choices]
            scores[f"{prefix}labels_{count}_r2"] = np.mean(found, 0)
    for prefix in codes:
        by_count = [scores[f"{prefix}labels_{count}_r2"] for count in counts]
        scores[f"{prefix}few_labels_r2"] = np.mean(by_count, 0)
    return scores
