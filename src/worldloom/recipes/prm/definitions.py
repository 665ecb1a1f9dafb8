"""The test of each score of `prm`."""

from worldloom.prm.config import OpenLoopConfig
from worldloom.recipes.definitions import Definitions, content_hash, value_hash
from worldloom.recipes.prm.paths import MODELS
from worldloom.stats.settings import Settings
from worldloom.store.manifests import digest
from worldloom.store.sequences import SequenceStore

STEPS, STARTS, SIZE = "prm.eval.steps", "prm.eval.starts", "prm.play.size"
GAMES = {f"prm.games.{group}": group for group in ("known", "unseen")}
COUNT, PLAY, LATENTS = "prm.play.episodes.test", "test play", "latent space"
CLIPS = STEPS, STARTS, SIZE, *GAMES, COUNT, PLAY
CONDITION = "(model|copy|shuffled|frozen)"

DEFINITIONS = Definitions(
    {
        f"{CONDITION}_(changed_)?(l1|l2|psnr|ssim)": CLIPS,
        f"{CONDITION}_(cosine|mse|distance|one_step|inherited)": (*CLIPS, LATENTS),
        "spread": CLIPS,  # of unit latents, so it means the same in every space
    },
    facts="game|group",
)


def settings_used(
    play: SequenceStore, config: OpenLoopConfig, arms: list[str], seeds: list[int]
) -> dict[str, Settings]:
    """By arm. One that has models for only some games is paired with another on those."""
    tested = [record for record in play.records if record["split"] == "test"]
    shared = {
        STEPS: config.steps,
        STARTS: config.starts,
        SIZE: play.details["size"],
        COUNT: sum(record["game"] == tested[0]["game"] for record in tested),
        PLAY: content_hash(play, play.names("test"), "frames", "actions"),
    }
    for name, group in GAMES.items():
        shared[name] = sorted({record["game"] for record in tested if record["group"] == group})
    return {
        arm: shared | {LATENTS: value_hash(digest(MODELS / f"{arm}-{min(seeds)}"))} for arm in arms
    }


def is_paper_data(play: SequenceStore) -> bool:
    """Whether every game is an Atari game, by an id of the ALE's."""
    games = {record["game"].rpartition(":")[2] for record in play.records}
    return all(game.startswith("ALE/") or game.endswith("NoFrameskip-v4") for game in games)
