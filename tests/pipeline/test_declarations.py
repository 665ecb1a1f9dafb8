"""dvc.yaml says exactly what each stage uses, and the packages keep their layers."""

import ast
import re
from importlib import import_module

import pytest
from helpers import ROOT

from worldloom.pipeline.fingerprints import PARAM_FILES
from worldloom.pipeline.graph import script_of
from worldloom.pipeline.imports import module_hashes, script_hashes
from worldloom.pipeline.params import read_yaml
from worldloom.pipeline.systems import places, system_named

STAGES = {name: s.get("do", s) for name, s in read_yaml(ROOT / "dvc.yaml")["stages"].items()}
FINGERPRINTED = [name for name in STAGES if name != "code"]
LOOP = "worldloom/training/loop.py"

# A package imports only from lower layers, and from itself.
LAYERS = [
    {"pipeline"},
    {"data.store"},
    {"training", "data.programs", "evaluation"},  # the last: statistics, and plain measures
    {"data.sources", "data.verbs", "report"},
    {"data.worlds", "data.inspection", "evaluation.fdce"},
    {"encoders", "planning", "evaluation.benchmark"},
    {"predictors"},
    {"cjepa", "cdlam", "prm", "vqa"},
    {"baselines", "extensions", "importing"},
    {
        f"evaluation.{tests_of_models}"
        for tests_of_models in [
            "slot_grades",
            "slot_rollouts",
            "interventions",
            "open_loop",
            "game_state",
            "steering",
            "latent_actions",
        ]
    },
    {"recipes"},
    {"evaluation.comparison"},
    {"cli", "__init__"},
]


def code_of(stage):
    return script_hashes(ROOT, script_of(STAGES[stage]["cmd"]))


def test_the_graph_is_short_and_each_stage_depends_on_its_fingerprint():
    assert (ROOT / "dvc.yaml").stat().st_size < 28_000
    for name in FINGERPRINTED:
        assert STAGES[name]["deps"][0] == f"data/code/{name}"


def test_a_stage_that_runs_a_chosen_system_depends_on_its_code():
    for name in FINGERPRINTED:
        script = (ROOT / script_of(STAGES[name]["cmd"])).read_text()
        if re.search(r"configured\(|own_model\(|write_answers\(|RolloutVideos\(", script):
            deps = " ".join(STAGES[name]["deps"])
            assert re.search(r"data/code/(models|trainers)/", deps) or name.endswith("_control")


def test_no_report_and_no_model_depends_on_the_training_loop():
    assert LOOP in code_of("reason_train")
    for name in FINGERPRINTED:
        if re.search(r"(report|eval|study|trials|slots|score)$", name):
            assert LOOP not in code_of(name), name
    for place, choices in places().items():
        for name in choices:
            system = system_named(place, "lab:Model" if name == "own" else name)
            assert LOOP not in module_hashes(system.modules(training=False)), (place, name)


def test_stages_without_a_model_do_not_import_torch():
    kinds = "data|decode|gather|goals|floors|clips|eval"  # test_params.py tries the params and arms
    for name in STAGES:
        if re.fullmatch(rf"code|study|report|[a-z]+_({kinds})", name):
            for file in (file for file in code_of(name) if file.startswith("worldloom/")):
                found = re.search(r"^(from|import) torch", (ROOT / "src" / file).read_text(), re.M)
                assert not found, f"{name} imports it through {file}"


@pytest.mark.parametrize("name", [n for n in FINGERPRINTED if not re.fullmatch("[a-z]+_params", n)])
def test_each_stage_declares_the_params_that_it_reads(name):
    recipe = name.partition("_")[0]

    def pattern(key):
        key = key.removeprefix("f").strip("'").replace("{recipe}", recipe)
        return re.sub(r"\$?\{.*?\}", "*", key)

    script = ROOT / script_of(STAGES[name]["cmd"])
    calls = [node for node in ast.walk(ast.parse(script.read_text())) if isinstance(node, ast.Call)]
    read = {pattern(ast.unparse(c.args[0])) for c in calls if ast.unparse(c.func) == "param"}
    if name.endswith("_arm"):
        read |= set(
            import_module(
                f"worldloom.recipes.{recipe}.{'arms' if recipe == 'cdlam' else 'params'}"
            ).DEFAULTS.values()
        )
    declared = {pattern(key) for key in STAGES[name].get("params", [])}
    files = (dep for dep in STAGES[name]["deps"] if dep.startswith(PARAM_FILES))
    assert read == declared | {dep.removeprefix(PARAM_FILES) for dep in files}


def test_nothing_imports_upward():
    level = {package: index for index, layer in enumerate(LAYERS) for package in layer}

    def package_of(parts):
        return next(name for name in (".".join(parts[:2]), parts[0]) if name in level)

    for path in (ROOT / "src/worldloom").rglob("*.py"):
        if (parts := path.relative_to(ROOT / "src/worldloom").with_suffix("").parts)[1:] == (
            "__init__",
        ) and parts[0] == "data":
            continue
        own = package_of(parts)
        for module, name in re.findall(
            r"^\s*from worldloom\.(\S+) import \(?\s*(\w+)", path.read_text(), re.M
        ):
            other = package_of([*module.split("."), name])
            siblings = own.startswith("evaluation") and other.startswith("evaluation")
            assert other == own or level[other] < level[own] + siblings, f"{path} imports {other}"


def test_dvcs_modules_are_used_in_one_file():
    files = [*(ROOT / "src").rglob("*.py"), *(ROOT / "stages").rglob("*.py")]
    users = [
        f.name for f in files if re.search(r"^\s*(from|import) dvc(_\w+)?\b", f.read_text(), re.M)
    ]
    assert users == ["dvc_internals.py"]
