"""Results that no model produced."""


def made_up_claim(id, verdict, **more):
    """A record of claims.json. Without `more`, it lacks `kind` and `needs`, as older files do."""
    return {
        "id": id, "metric": "score", "better": "higher",
        "treatment": {"name": "cjepa", "value": 2}, "control": {"name": "trivial", "value": 1},
        "difference": 1, "low": 0.5, "high": 1.5, "n": 40, "seeds": 1,
        "verdict": verdict, "note": "",
    } | more  # fmt: skip
