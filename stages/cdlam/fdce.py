"""Track and score one arm's rollouts."""

from worldloom.cdlam.scoring import load_lpips, write_scores
from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.recipes.cdlam import paths
from worldloom.store.folders import staged, why_skipped, write_skipped
from worldloom.store.sequences import SequenceStore


def main(arm: str, seed: str) -> None:
    name = f"{arm}-{seed}"
    if reason := why_skipped(paths.ROLLOUTS / name):
        return write_skipped(paths.SCORES / name, reason)
    rollouts = SequenceStore(paths.ROLLOUTS / name, "rollouts")
    clips = SequenceStore(paths.CLIPS, "clips")
    with staged(paths.SCORES / name) as folder:
        device = param("hardware", dict).get("device", "auto")
        lpips = load_lpips(device) if param("cdlam.eval.lpips", bool) else None
        write_scores(rollouts, clips, folder, lpips)


if __name__ == "__main__":
    run(main)
