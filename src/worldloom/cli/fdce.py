"""`worldloom fdce`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from worldloom.evaluation.fdce.sam2_config import Sam2Config, SegmenterConfig

SEGMENTER = SegmenterConfig()


def _option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


def _home(path: Path | None) -> Path | None:
    return path.expanduser() if path else None


def fdce(
    reference: Annotated[
        Path,
        typer.Argument(metavar="REF", help="The true video, its frames, or a folder of either."),
    ],
    generated: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[GEN]...",
            help="The same from each model. Leave it out if REF holds both, as 0_gt and 0_pred.",
        ),
    ] = None,
    mask: Annotated[
        Path | None,
        _option("PNG", "The first frame's foreground, or a folder of masks named as the videos."),
    ] = None,
    box: Annotated[
        str | None, _option("X0,Y0,X1,Y1", "The foreground, in the reference's pixels.")
    ] = None,
    size: Annotated[
        str | None, _option("HxW", "Score every video at this height and width.")
    ] = None,
    window: Annotated[int | None, _option("N", "Cut each video into clips of N frames.")] = None,
    offset: Annotated[
        list[str] | None, _option("N", "GEN lacks the first N frames; if negative, it has more.")
    ] = None,
    context: Annotated[
        list[str] | None, _option("N", "The model was given N frames, which are not scored.")
    ] = None,
    crop: Annotated[
        list[str] | None,
        _option("PART", "What to score of GEN: left, right, top, bottom, whole or X0,Y0,X1,Y1."),
    ] = None,
    ref_crop: Annotated[str | None, _option("PART", "The part of REF to score.")] = None,
    pair: Annotated[
        list[str] | None, _option("index|time", "How to pair frames whose rates differ.")
    ] = None,
    lpips: Annotated[
        bool, typer.Option("--lpips", help="Also score LPIPS. It downloads VGG-16, of 550 MB.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    csv: Annotated[Path | None, _option("FILE", "Write a row for each model and clip.")] = None,
    report: Annotated[
        Path | None, _option("HTML", "Write a page with the best and worst clips.")
    ] = None,
    draw: Annotated[
        Path | None, _option("PATH", "Write the tracks to this MP4, or for folders to this folder.")
    ] = None,
    save_masks: Annotated[
        Path | None, _option("DIR", "Write the masks, as --mask reads them.")
    ] = None,
    cache: Annotated[
        Path | None, _option("DIR", "Keep the reference's masks and tracks here.")
    ] = None,
    tracker: Annotated[str | None, _option("MODULE:NAME", "Your own point tracker.")] = None,
    sam: Annotated[str, _option("MODEL", "SAM 2's name or folder.")] = SEGMENTER.sam.model,
    dino: Annotated[str, _option("MODEL", "DINOv2's name or folder.")] = SEGMENTER.dino,
) -> None:
    """Score how far each GEN's foreground motion is from REF's, in pixels.

    Without --mask or --box, DINOv2 and SAM 2 find what moves. Videos are aligned where that is
    certain, and refused where it is not. Give --offset, --context, --crop or --pair once for all
    models, or once for each in order, with auto for one that needs none.
    """
    from worldloom.evaluation.benchmark.request import Request

    Request(
        reference.expanduser(),
        [path.expanduser() for path in generated or []],
        mask=_home(mask),
        box=box,
        size=size,
        window=window,
        segmenter=SegmenterConfig(sam=Sam2Config(model=sam), dino=dino),
        tracker=tracker,
        cache=_home(cache),
        csv=_home(csv),
        report=_home(report),
        draw=_home(draw),
        save_masks=_home(save_masks),
        offset=offset or (),
        context=context or (),
        crop=crop or (),
        pair=pair or (),
        lpips=lpips,
        ref_crop=ref_crop,
    ).run(as_json)
