"""docs/tutorial.md as a reader would follow it, on a copy of the built wheel, and the notebook."""

import json
import re
import shutil

import matplotlib.pyplot as plt
import pytest
import torch
from helpers import ROOT, command
from pipeline.test_released_graph import released_files
from projects import installed_wheel, ran, read

LOSS = "worldloom/cjepa/loss.py"


@pytest.fixture(scope="module")
def followed(tmp_path_factory):
    """The project, and for each step what its commands printed and the claims that it left."""
    folder = tmp_path_factory.mktemp("tutorial")
    clone, project = folder / "clone", folder / "tutorial"
    wheel = installed_wheel(tmp_path_factory.getbasetemp() / "wheel")["PYTHONPATH"]
    shutil.copytree(f"{wheel}/worldloom", clone / "worldloom")
    shutil.copytree(ROOT / "examples", clone / "examples")
    for name, tensors in released_files().items():
        torch.save(tensors, folder / name)
    env = {"PYTHONPATH": str(clone), "DVC_SITE_CACHE_DIR": str(folder / "dvc-site")}
    printed, claims, loss = {}, {}, (clone / LOSS).read_text()
    page = (ROOT / "docs/tutorial.md").read_text()
    for step, text in re.findall(r"(?ms)^## (\d)\.(.*?)(?=^## )", page):
        for old, new in re.findall(r"```diff\n-(.*)\n\+(.*)\n", text):
            (clone / LOSS).write_text(loss.replace(old, new))
        script = "".join(re.findall(r"(?s)```sh\n(.*?)```", text))
        script = re.sub(r"hf://\S+/", f"{folder}/", script)
        where = project if project.exists() else clone
        printed[int(step)] = command("bash", "-ec", script, cwd=where, env=env)
        claims[int(step)] = [claim["id"] for claim in read(project / "reports/reason/claims.json")]
        (clone / LOSS).write_text(loss)
    return project, printed, claims


def trained(done):
    return {stage[13:-2] for stage in ran(done) if stage.startswith("reason_train@")}


def test_the_ablation_and_the_sweep_end_in_comparisons(followed):
    project, printed, _ = followed
    assert trained(printed[3]) == {"cjepa"}
    assert "Changed mask.num_slots: 1 -> 2" in printed[3].stdout
    assert len((project / "sweep.csv").read_text().splitlines()) == 1 + 4


def test_an_edit_to_the_loss_trains_the_arms_that_use_it(followed):
    done = followed[1][5]
    assert trained(done) == {"cjepa", "oc_jepa", "state", "independent"}
    assert "cjepa/loss.py" in done.stdout.rpartition("Ran experiment")[2]


def test_a_plug_in_and_the_released_weights_get_claims(followed):
    project, _, claims = followed
    assert "reason.mine.beats_cjepa" in claims[6]
    assert "reason.beats_copy" in claims[7]
    assert "weights/clevrer_cjepa" in (project / "reports/reason/index.html").read_text()


def test_the_notebooks_model_beats_constant_velocity():
    cells, names = json.loads((ROOT / "examples/own_loop.ipynb").read_text())["cells"], {}
    plt.switch_backend("agg")
    for cell in cells:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    plt.close()
    assert names["result"].verdict == "supported"
