"""dvc.yaml says exactly what each stage uses, and the packages keep their layers."""

import ast
import re

import pytest
import stage_code
from helpers import ROOT

from worldloom.pipeline.params import read_yaml

STAGES = {name: s.get("do", s) for name, s in read_yaml(ROOT / "dvc.yaml")["stages"].items()}

# A package imports only from lower layers, and from itself.
LAYERS = [
    {"pipeline"},
    {"store", "nn"},
    {"training", "stats", "programs"},
    {"sources", "verbs", "report"},
    {"motion", "worlds"},
    {"slots", "planning"},
    {"cjepa", "cdlam", "prm"},
    {"recipes"},
    {"cli", "__init__"},
]


def test_each_stage_lists_the_code_that_it_imports():
    for name, stage in STAGES.items():
        listed = [dep for dep in stage["deps"] if dep.startswith(("src/", "stages/"))]
        script = re.search(r"stages/\S+\.py", stage["cmd"])[0]
        assert listed == stage_code.code_of(script), f"{name}: run `make deps`"


def test_imports_are_followed_and_no_further():
    train = stage_code.code_of("stages/reason/train.py")
    assert "src/worldloom/cjepa/masking.py" in train
    assert "src/worldloom/cjepa/aloe.py" not in train
    assert "src/worldloom/cjepa/masking.py" not in stage_code.code_of("stages/reason/slots.py")


def test_stages_without_a_model_do_not_import_torch():
    kinds = "data|decode|gather|goals|floors|state|clips|fdce|eval|arm"
    for script in (ROOT / "stages").rglob("*.py"):
        if re.fullmatch(kinds, script.stem) or script.parent.name == "stages":
            for module in stage_code.code_of(script.relative_to(ROOT).as_posix()):
                found = re.search(r"^(from|import) torch", (ROOT / module).read_text(), re.M)
                assert not found, f"{script} imports it through {module}"


@pytest.mark.parametrize("name", [name for name in STAGES if not name.endswith("_params")])
def test_each_stage_declares_the_params_that_it_reads(name):
    def pattern(key):
        return re.sub(r"\$?\{.*?\}", "*", key.removeprefix("f").strip("'"))

    script = ROOT / re.search(r"stages/\S+\.py", STAGES[name]["cmd"])[0]
    calls = [node for node in ast.walk(ast.parse(script.read_text())) if isinstance(node, ast.Call)]
    read = {pattern(ast.unparse(c.args[0])) for c in calls if ast.unparse(c.func) == "param"}
    assert read == {pattern(key) for key in STAGES[name].get("params", [])}


def test_nothing_imports_upward():
    level = {package: index for index, layer in enumerate(LAYERS) for package in layer}
    for path in (ROOT / "src/worldloom").rglob("*.py"):
        own = path.relative_to(ROOT / "src/worldloom").parts[0].removesuffix(".py")
        for other in re.findall(r"^\s*(?:from|import) worldloom\.(\w+)", path.read_text(), re.M):
            assert other == own or level[other] < level[own], f"{path} imports {other}"
