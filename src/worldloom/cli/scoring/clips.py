"""From episodes to tracked clips: masks first, and then every video on a core of its own."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from joblib import Parallel, delayed

from worldloom.cli.scoring.episodes import Episode
from worldloom.cli.scoring.foregrounds import Foreground, own_foregrounds, reference_foregrounds
from worldloom.cli.scoring.given_masks import GivenMasks
from worldloom.cli.scoring.passes import Followed, model_pass, noise_pass, reference_pass
from worldloom.cli.scoring.reference_cache import ReferenceCache
from worldloom.cli.scoring.trackers import Tracker
from worldloom.pipeline.progress import progress

# Threads share Python's lock, and processes take a second to start. They pay from this many frames.
PROCESSES_FROM = 2000
HELD_BYTES = 48 << 20
KEPT = {"tracks": reference_pass, "noise": noise_pass}

Part = str | int  # a pass that the cache keeps, or a model's number


@dataclass(frozen=True)
class Clip:
    """`own` says of each model whether it has seeds of its own."""

    episode: Episode
    start: int
    foreground: Foreground
    reference: Followed
    noise: Followed
    models: list[Followed]
    own: list[bool]

    @property
    def name(self) -> str:
        return self.episode.name + self.episode.suffix(self.start)


class _Work:
    """An episode's foregrounds, and the passes that are done or still to do."""

    def __init__(
        self, episode: Episode, given: GivenMasks, sam: str | None, cache: ReferenceCache
    ) -> None:
        self.episode = episode
        self.cache = cache
        self.key = cache.key(episode, given)
        count = len(episode.starts)
        self.shared = cache.read(self.key, "masks", Foreground, count) or []
        if not self.shared:
            self.shared = reference_foregrounds(episode, given, sam)
            cache.write(self.key, "masks", self.shared)
        self.own = [
            own_foregrounds(episode, video, self.shared, sam) for video in episode.generated
        ]
        kept = {part: cache.read(self.key, part, Followed, count) for part in KEPT}
        self.done: dict[Part, list[Followed]] = {k: v for k, v in kept.items() if v}

    def parts_left(self) -> list[Part]:
        return [part for part in (*KEPT, *range(len(self.own))) if part not in self.done]

    def jobs(self, parts: list[Part], tracker: Tracker) -> Iterator[Callable[[], list[Followed]]]:
        episode = self.episode
        if 3 * episode.length * math.prod(episode.size) <= HELD_BYTES:  # every pass reads it
            episode = replace(episode, reference=episode.reference.in_memory())
        for part in parts:
            if isinstance(part, str):
                yield partial(KEPT[part], episode, self.shared, tracker)
            else:
                pairs = zip(self.own[part], self.shared, strict=True)
                foregrounds = [own or shared for own, shared in pairs]
                yield partial(model_pass, episode, episode.generated[part], foregrounds, tracker)

    def finish(self, part: Part, followed: list[Followed]) -> None:
        self.done[part] = followed
        if isinstance(part, str):
            self.cache.write(self.key, part, followed)

    def clips(self) -> Iterator[Clip]:
        for index, start in enumerate(self.episode.starts):
            reference, noise, *models = (
                self.done[part][index] for part in (*KEPT, *range(len(self.own)))
            )
            own = [foregrounds[index] is not None for foregrounds in self.own]
            yield Clip(self.episode, start, self.shared[index], reference, noise, models, own)


def tracked_clips(
    episodes: list[Episode],
    given: GivenMasks,
    sam: str | None,
    tracker: Tracker,
    cache: ReferenceCache,
) -> list[Clip]:
    works = [_Work(episode, given, sam, cache) for episode in progress(episodes, "masks", "video")]
    left = {work: work.parts_left() for work in works}
    passes = [(work, part) for work, parts in left.items() for part in parts]
    frames = sum(work.episode.length for work, _ in passes)
    results = Parallel(
        n_jobs=1 if tracker.name else -1,  # a user's model may hold a GPU, or state
        prefer="processes" if frames >= PROCESSES_FROM else "threads",
        return_as="generator",
        batch_size=1,
        max_nbytes=None,
    )(delayed(job)() for work, parts in left.items() for job in work.jobs(parts, tracker))
    for followed, (work, part) in zip(
        progress(results, "tracking", "video", len(passes)), passes, strict=True
    ):
        work.finish(part, followed)
    return [clip for work in works for clip in work.clips()]
