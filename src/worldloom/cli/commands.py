"""The commands. Each imports what it needs as it runs, so `--help` is quick."""

import typer

from worldloom.cli import (
    check,
    compare,
    fdce,
    generate,
    ingest,
    init,
    inspect,
    label,
    preset,
    run,
    slots,
    stage,
    upgrade,
    verbs,
)

app = typer.Typer(
    help="From video to trained and evaluated world models.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(init.init)
app.command()(upgrade.upgrade)
app.command()(preset.preset)
app.command()(check.check)
app.command()(run.run)
app.command()(ingest.ingest)
app.command()(inspect.inspect)
app.command()(fdce.fdce)
app.command()(slots.slots)
app.command()(label.label)
app.command()(generate.generate)
app.command()(verbs.verbs)
app.command()(compare.compare)
app.command(hidden=True)(stage.stage)
