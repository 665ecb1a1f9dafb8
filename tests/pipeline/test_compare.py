import numpy as np
import pandas as pd
import pytest
from helpers import command
from projects import dvc


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Three tagged runs of `plan`: B reaches every goal, and C has other goals."""
    project = tmp_path_factory.mktemp("compare") / "project"
    command("worldloom", "init", project)
    (project / "dvc.yaml").write_text(
        "stages: {all: {cmd: exit, outs: [data/plan/goals, reports/plan/results.parquet]}}"
    )
    for tag, goals, reached in (
        ("A", "these", np.arange(60) % 4 == 0),
        ("B", "these", True),
        ("C", "others", True),
    ):
        for folder in ("data/plan", "reports/plan"):
            (project / folder).mkdir(parents=True, exist_ok=True)
        (project / "data/plan/goals").write_text(goals)
        results = pd.DataFrame(
            {"arm": "cjepa", "seed": 0, "episode": np.arange(60) // 2, "strict_any": reached}
        )
        results.to_parquet(project / "reports/plan/results.parquet")
        dvc(project, "commit", "--force")
        for words in ("add --all", f"commit --message {tag}", f"tag {tag}"):
            command("git", *words.split(), cwd=project)
    return project


def test_the_difference_is_paired_by_episode(project):
    row = command("worldloom", "compare", "A", "B", cwd=project).stdout.splitlines()[1].split()
    assert row[:6] == ["plan", "cjepa", "strict_any", "0.25", "1", "+0.75"]
    assert row[8:] == ["30", "1", "B", "is", "better"]


@pytest.mark.parametrize(
    ("other", "message"), [("workspace", "tested on different items"), ("typo", "typo")]
)
def test_other_test_items_or_an_unknown_name_are_refused(project, other, message):
    done = command("worldloom", "compare", "A", other, cwd=project, check=False)
    assert done.returncode
    assert done.stdout.startswith("error: ")
    assert message in done.stdout
