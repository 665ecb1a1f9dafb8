"""The stages of test_compare.py: `reason`'s paths, with made-up results. More masking helps."""

import json
import sys
from pathlib import Path

from worldloom.pipeline.fingerprints import Fingerprint, fingerprints, write_fingerprints
from worldloom.pipeline.origins import note_start, record_origin
from worldloom.pipeline.params import read_yaml

GAIN = 0  # a test edits this, as a change of code


def write(path, value):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(json.dumps(value))


def read(path):
    return json.loads(Path(path).read_text())


def code(params):
    """As the real stage, with this file as the recipe's only code."""
    inputs = fingerprints(read_yaml(Path("dvc.yaml")), params)["origins/reason"]
    inputs.parts = [Fingerprint(modules=["stage"])]
    write_fingerprints({"origins/reason": inputs})
    note_start()
    write("built-in", "simulated")


def arms(params):
    source = Path(params["reason"]["source"])
    gain = GAIN + (read(source / "gain") if source.is_dir() else 0)
    write("data/reason/decoded/questions", params["seed"])
    for name, arm in params["reason"]["arms"].items():
        masked = arm.get("masked", params["mask"]["num_slots"])
        write(f"data/reason/arms/{name}.json", {"masked": masked + gain, "slots": "digest"})


def evaluate(params):
    import pyarrow as pa
    import pyarrow.parquet as pq
    from made_up import made_up_claim

    rows = [
        {
            "arm": name, "seed": seed, "episode": episode, "future_error": 1 / (1 + masked),
            "counterfactual_per_question_right": masked + episode % 2,
            "counterfactual_per_question_total": 10,
        }
        for name in params["reason"]["arms"]
        for masked in [read(f"data/reason/arms/{name}.json")["masked"]]
        for seed in range(3)
        for episode in range(30)
    ]  # fmt: skip
    floors = [made_up_claim(f"reason.beats_{name}", "supported") for name in ("chance", "copy")]
    write("reports/reason/claims.json", floors)
    pq.write_table(pa.Table.from_pylist(rows), "reports/reason/results.parquet")
    record_origin("reason")


if __name__ == "__main__":
    globals()[sys.argv[1]](read_yaml(Path("params.yaml")), *sys.argv[2:])
