"""Running CLEVRER's programs on a scene: strictly, or for the best answer that it allows."""

from collections.abc import Sequence
from typing import Any

from worldloom.programs.grammar import IllPosedError, checked
from worldloom.programs.guessing import GuessingOperators
from worldloom.programs.operators import Operators
from worldloom.programs.scene import ATTRIBUTES, Scene

MAX_COUNT = 5  # CLEVRER's answers stop here
# By a descriptive program's last operator, which gives the type of its answer.
LAST_RESORTS = {"count": "0"} | {f"query_{name}": values[0] for name, values in ATTRIBUTES.items()}


def run(scene: Scene, program: Sequence[str]) -> Any:
    """The value that the program leaves on the stack. Raises IllPosedError if there is none."""
    return Operators(scene).evaluate(program)


def as_answer(value: bool | int | str) -> str:
    """A descriptive program's value, in CLEVRER's words."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    return str(min(value, MAX_COUNT)) if isinstance(value, int) else value


def _best_guess(scene: Scene, program: tuple[str, ...]) -> Any:
    """None where the program cannot run, or gives something other than an answer."""
    try:
        value = GuessingOperators(scene).evaluate(program)
    except IllPosedError:
        return None
    tokens, kind = checked(program)
    return value if kind in ("truth", "number") or tokens[-1] in LAST_RESORTS else None


def answer(scene: Scene, program: Sequence[str], choice_program: Sequence[str] = ()) -> str:
    """CLEVRER's answer to a question, or "correct" or "wrong" for one of its choices.

    No error of perception or of parsing makes it raise: see `GuessingOperators`.
    """
    value = _best_guess(scene, (*choice_program, *program))
    last = program[-1] if len(program) else ""
    if len(choice_program) or "belong_to" in program:
        # What cannot be found is taken not to have happened.
        holds = value if isinstance(value, bool) else last == "negate"
        return "correct" if holds else "wrong"
    return LAST_RESORTS.get(last, "no") if value is None else as_answer(value)
