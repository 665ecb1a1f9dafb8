"""How well a few labelled episodes teach the robot's commands from latents."""

import numpy as np

from worldloom.cdlam.bridge import explained_shares, fit_reader, in_context, mean_share
from worldloom.data.store.sequences import Joined, SequenceStore

REPEATS = 8  # choices of the labelled episodes, at most
POOL = 2  # times the largest count: the training episodes that they are chosen from


class FewLabelled(Joined):
    """Only `count` of the robot's training videos keep their commands. None keeps all."""

    def __init__(self, count: int | None, seed: int, *stores: SequenceStore) -> None:
        super().__init__(*stores)
        self.count, self.seed = count, seed

    def having(self, sequence: str, split: str) -> list[str]:
        names = super().having(sequence, split)
        if (sequence, split) != ("commands", "train"):
            return names
        order = np.random.default_rng(self.seed).permutation(len(names))
        return [names[index] for index in np.sort(order[: self.count])]


def few_label_scores(
    data: Joined, counts: list[int], context: int, seed: int
) -> dict[str, np.ndarray]:
    """Each test video's R² as `labels_<n>_r2`, for each of the `counts` that the training videos
    reach, and their mean as `few_labels_r2`.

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

    def score(labelled: np.ndarray) -> np.ndarray:
        weights = fit_reader(((latents[name], commands[name]) for name in labelled), context)
        guesses = (in_context(latents[name], context) @ weights for name in test)
        return mean_share(explained_shares(guesses, (commands[name] for name in test)))

    scores = {}
    for count in counts:
        choices = np.reshape(pool[: count * min(REPEATS, len(pool) // count)], (-1, count))
        scores[f"labels_{count}_r2"] = np.mean([score(labelled) for labelled in choices], 0)
    return scores | {"few_labels_r2": np.mean(list(scores.values()), 0)}
