"""Join every arm's scores, and judge the claims."""

from worldloom.cdlam.config import AuditConfig
from worldloom.data.store.folders import write_json
from worldloom.data.store.sequences import SequenceStore
from worldloom.data.worlds.tabletop.dataset import TabletopConfig
from worldloom.pipeline.origins import record_origin
from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.pipeline.systems import cdlam_systems
from worldloom.recipes.cdlam import paths
from worldloom.recipes.cdlam.claims import judge_claims
from worldloom.recipes.cdlam.definitions import DEFINITIONS, is_paper_data, settings_used
from worldloom.recipes.cdlam.results import metrics, results_table, scored_arms
from worldloom.recipes.papers import write_claims
from worldloom.recipes.runs import main_arm, own_arms, systems_of_ours


def main() -> None:
    seeds = param("cdlam.seeds", list[int])
    arms = scored_arms(list(param("cdlam.arms", dict)), seeds)
    own = own_arms("cdlam")
    arm = main_arm(arms, "cdlam")
    clips = SequenceStore(paths.CLIPS, "clips")
    results = results_table(clips, arms, seeds, own)
    used = settings_used(
        results, clips, param("cdlam.audit", AuditConfig), param("cdlam.cloning", dict | None)
    )
    if paper_data := is_paper_data(param("cdlam.sources", dict)):
        videos = results.episode[results.episode.isin(clips.names())]
        results["nuisance"] = videos.map(param("cdlam.world", TabletopConfig).strength_of)
    ours = systems_of_ours("cdlam")
    results.attrs = DEFINITIONS.attrs(results, used, paper_data, ours)
    blocks = {
        "arms": param("cdlam.arms", dict),
        "lam": {},
        "pretrain": param("cdlam.pretrain", dict),
    }
    warps = arm not in own and cdlam_systems(blocks, arm)["acwm"].name == "warping"
    claims = judge_claims(results, arm, own, warps)
    write_claims(claims, "cdlam", ours, paper_data)
    results.to_parquet(paths.REPORTS / "results.parquet", index=False)
    write_json(paths.REPORTS / "metrics.json", metrics(results, arms, arm))
    record_origin("cdlam")


if __name__ == "__main__":
    run(main)
