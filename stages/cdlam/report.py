"""Write the recipe's page."""

import pandas as pd

from worldloom.data.store.sequences import SequenceStore
from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.pipeline.systems import cdlam_systems
from worldloom.recipes.cdlam import latent_parts, paths, report
from worldloom.recipes.cdlam.results import has_lam, read_outcomes, scored_arms
from worldloom.recipes.pages import seen_part, write_report
from worldloom.recipes.runs import main_arm, own_arms
from worldloom.report.page import data_part


def main() -> None:
    seeds = param("cdlam.seeds", list[int])
    arms = sorted(param("cdlam.arms", dict), key=lambda arm: arm != "baseline")
    arms = scored_arms(arms, seeds)
    trained = [arm for arm in arms if arm not in own_arms("cdlam")]
    results = pd.read_parquet(paths.REPORTS / "results.parquet")
    count = param("cdlam.report_videos", int)
    videos = SequenceStore(paths.VIDEOS, "episodes")
    clips = SequenceStore(paths.CLIPS, "clips")
    pairs = SequenceStore(paths.VERBS, "primitives").details["pairs"]
    checkpoints = {f"pretrained {m}": paths.PRETRAINED / f"{seeds[0]}/{m}" for m in ("lam", "acwm")}
    for stage, folder in enumerate((paths.LAMS, paths.ACWMS, paths.ADAPTED), 1):
        checkpoints |= {f"{arm}, Stage {stage}": folder / f"{arm}-{seeds[0]}" for arm in trained}
    with_lam = [arm for arm in trained if has_lam(arm, seeds[0])]
    masks = SequenceStore(paths.MASKS, "masks")
    best = report.rollout_part(results, clips, arms, seeds[0], count)
    blocks = {
        "arms": param("cdlam.arms", dict),
        "lam": param("cdlam.lam", dict),
        "pretrain": param("cdlam.pretrain", dict),
    }
    systems = {arm: [s.name for s in cdlam_systems(blocks, arm).values()] for arm in trained}
    parts = [
        report.models_part(systems, with_lam),
        report.labels_part(results, videos, masks, pairs, count),
        best,
        report.stage_part(results, with_lam, 2),
        report.stage_part(results, arms, 3),
        report.breakdown_part(results, arms),
        report.policies_part(results, read_outcomes(arms, seeds), arms),
        latent_parts.actions_part(results, with_lam),
        latent_parts.cloning_part(results, with_lam),
        latent_parts.nuisance_part(results),
        latent_parts.planted_part(results, main_arm(arms, "cdlam")),
        latent_parts.audit_part(results, with_lam, param("cdlam.audit.shift_pixels", float)),
        seen_part(checkpoints),
        data_part(videos),
    ]
    title = "cdlam: latent actions, then FDCE"
    write_report(paths.REPORTS, title, param("preset", str), parts, best)


if __name__ == "__main__":
    run(main)
