"""The stages of test_compare.py: `reason`'s paths, with made-up results. More masking helps."""

import json
import sys
from pathlib import Path

GAIN = 0  # a test edits this, as a change of code


def write(path, value):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(json.dumps(value))


def read(path):
    return json.loads(Path(path).read_text())


def decode(params):
    for name in ("episodes/index", "episodes/frames", "questions"):
        write(f"data/reason/decoded/{name}", params["seed"])


def arm(params, name):
    masked = params["reason"]["arms"][name].get("masked", params["mask"]["num_slots"])
    write(f"data/reason/arms/{name}.json", {"masked": masked + GAIN, "slots": "digest"})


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


if __name__ == "__main__":
    from ruamel.yaml import YAML

    globals()[sys.argv[1]](YAML(typ="safe").load(Path("params.yaml")), *sys.argv[2:])
