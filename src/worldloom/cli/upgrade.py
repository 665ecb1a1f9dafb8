"""`worldloom upgrade`."""


def upgrade() -> None:
    """Replace the dvc.yaml of a project from `init` with that of the installed package."""
    from worldloom.pipeline.project import upgrade_project

    if upgrade_project():
        print("Replaced dvc.yaml. `git diff` shows how, and any stage of your own to put back.")
    else:
        print("dvc.yaml is up to date.")
