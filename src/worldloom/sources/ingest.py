"""Turning video files into an episode store."""

from collections.abc import Mapping
from pathlib import Path

from worldloom.errors import WorldloomError
from worldloom.progress import progress
from worldloom.sources.video import Decoder, decode, probe
from worldloom.store.folders import MANIFEST, read_json
from worldloom.store.sequences import write_sequences


def check_target(source: Path, out: Path) -> None:
    """Refuse an output folder where writing would change the source, or lose the user's files."""
    if out.resolve().is_relative_to(source.resolve()):
        raise WorldloomError(f"{out}: is inside the source {source}, which is never written to")
    if not out.exists() or (out.is_dir() and not any(out.iterdir())):
        return
    manifest = read_json(out / MANIFEST) if (out / MANIFEST).is_file() else {}
    own = {MANIFEST, *manifest.get("files", ())}
    present = {path.relative_to(out).as_posix() for path in out.rglob("*") if path.is_file()}
    if manifest.get("kind") != "episodes" or present - own - {".DS_Store"}:
        raise WorldloomError(
            f"{out}: holds files that are not an episode store's, so it will not be replaced"
        )


def ingest(
    videos: Mapping[str, Path],
    out: Path,
    *,
    size: tuple[int, int] | None = None,
    max_fps: float | None = None,
    decoder: Decoder = "pyav",
    splits: Mapping[str, str] | None = None,
    min_frames: int = 1,
    skip_bad: bool = False,
) -> dict[str, str]:
    """Decode `videos` into a store at `out`, and return the cause for each one skipped.

    `max_fps` keeps every k-th frame, for the whole k that comes nearest to that rate.
    """
    skipped: dict[str, str] = {}

    def skip(name: str, error: WorldloomError) -> None:
        if not skip_bad:
            raise error
        skipped[name] = str(error)

    # Headers first: most bad files show here, before the long work.
    rates = {}
    for name, path in videos.items():
        try:
            rates[name] = probe(path).fps
        except WorldloomError as error:
            skip(name, error)

    with write_sequences(out, "episodes") as writer:
        for name in progress(rates, "decoding", "video"):
            stride = max(1, round(rates[name] / max_fps)) if max_fps else 1
            record = {"name": name, "fps": rates[name] / stride, "stride": stride}
            try:
                frames = decode(videos[name], size, stride, decoder)
                length = writer.add(record | {"split": (splits or {}).get(name)}, frames=frames)
                if length < min_frames:
                    writer.drop_last()
                    raise WorldloomError(
                        f"{videos[name]}: too short: {length} frames at {record['fps']:.3g} a "
                        f"second, and the models' windows need {min_frames}"
                    )
            except WorldloomError as error:
                skip(name, error)
        if len(skipped) == len(videos):
            raise WorldloomError(
                f"no video could be used. The first: {next(iter(skipped.values()))}"
            )
        for split in set((splits or {}).values()) - {"unanswered"}:
            if all(name in skipped for name in videos if splits and splits[name] == split):
                raise WorldloomError(
                    f"every {split} video was skipped: {'; '.join(skipped.values())}"
                )
        writer.details["skipped"] = skipped
    for cause in skipped.values():
        print(f"skipped {cause}")
    return skipped
