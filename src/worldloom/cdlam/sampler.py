"""Stage 1's batches, in which every primitive is as common as any other."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from worldloom.cdlam.config import SamplerConfig
from worldloom.training.windows import Pool
from worldloom.verbs.primitives import UNLABELLED


def balanced_pairs(
    pools: Iterator[Pool], config: SamplerConfig, batch_size: int, rng: np.random.Generator
) -> Iterator[list[np.ndarray]]:
    """Endless items, `batch_size` to a batch: two frames, the second's mask, primitive, episode.

    Each pool has frames, masks and primitives. The masks may stop before the frames do.
    """
    group = config.videos_per_verb * config.pairs_per_video
    for pool in pools:
        videos = list(pool.values())
        everything = [
            (e, t) for e, (_, masks, _) in enumerate(videos) for t in range(len(masks) - 1)
        ]
        found: dict[int, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
        for episode, start in everything:
            found[videos[episode][2][start]][episode].append(start)
        # A primitive needs two episodes to make a positive pair.
        verbs = [
            list(by.items()) for verb, by in found.items() if verb != UNLABELLED and len(by) > 1
        ]
        groups = int(config.labelled_share * batch_size) // group if verbs else 0
        for _ in range(max(1, len(everything) // batch_size)):
            chosen = [
                (verbs[verb][index][0], start)
                for verb in np.resize(rng.permutation(len(verbs)), groups)
                for index in rng.permutation(len(verbs[verb]))[: config.videos_per_verb]
                for start in rng.choice(verbs[verb][index][1], config.pairs_per_video)
            ]
            chosen += [
                everything[i] for i in rng.integers(len(everything), size=batch_size - len(chosen))
            ]
            for episode, start in chosen:
                frames, masks, primitives = videos[episode]
                yield [
                    frames[start : start + 2],
                    masks[start + 1],
                    primitives[start],
                    np.array(episode),
                ]
