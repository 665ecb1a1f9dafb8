"""With `decode.fit: crop`, all that is said of a video's pixels follows its frames."""

import numpy as np
import pytest

from worldloom.cdlam.lam import Frames
from worldloom.cdlam.training import about_videos
from worldloom.data.sources.ingest import ingest
from worldloom.data.sources.layouts import read_source
from worldloom.data.sources.video import video_frames
from worldloom.data.sources.video_folder import write_truth
from worldloom.data.store.sequences import SequenceStore
from worldloom.data.store.video_files import write_video
from worldloom.pipeline.errors import WorldloomError
from worldloom.recipes.cdlam.commands import ActionsConfig
from worldloom.recipes.cdlam.corpus import gather
from worldloom.recipes.cdlam.masks import _prompts
from worldloom.recipes.cdlam.masks_config import MaskingConfig


@pytest.fixture
def store(tmp_path):
    """A 16:9 video with a white square, of which the columns 16 to 112 are decoded at half size."""
    masks = np.zeros((2, 72, 128), bool)
    masks[:, 20:40, 32:52] = True
    write_video(tmp_path / "in/a.mp4", 255 * masks[..., None].repeat(3, 3).astype(np.uint8), 10)
    tracks = np.array([[[40, 30], [20, 30], [5, 30]], [[42, 30], [10, 30], [20, 30]]], np.float32)
    np.savez(tmp_path / "in/a.truth.npz", masks=masks, tracks=tracks, visible=np.ones((2, 3), bool))
    ingest(read_source(tmp_path / "in"), tmp_path / "decoded", size=(36, 48), fit="crop")
    return SequenceStore(tmp_path / "decoded", "episodes")


def test_the_graph_gives_a_lam_the_frames_that_encode_would(store, tmp_path):
    gather({"s": store}, tmp_path / "videos", (18, 24), ActionsConfig(source=None, kind="absolute"))
    videos = SequenceStore(tmp_path / "videos", "episodes")
    about = about_videos(videos)
    config = Frames(size=about["size"], fit=about["fit"])
    frame = videos.sequence("s/a", "frames")[0]
    np.testing.assert_array_equal(frame, config.fitted(next(video_frames(tmp_path / "in/a.mp4"))))
    assert np.argwhere(frame[..., 0] > 128)[[0, -1]].tolist() == [[5, 4], [9, 8]]


def test_the_truth_is_cropped_with_its_frames(store, tmp_path):
    write_truth(read_source(tmp_path / "in"), store, tmp_path / "truth")
    truth = SequenceStore(tmp_path / "truth", "truth")
    masks, tracks, visible = (truth.sequence("a", k)[:] for k in ("masks", "tracks", "visible"))
    np.testing.assert_array_equal(
        masks[:, ::2, ::2], store.sequence("a", "frames")[:][..., 0] > 128
    )
    assert tracks[:, 0].tolist() == [[24, 30], [26, 30]]
    assert visible.tolist() == [[True, True, False], [True, False, False]]


def test_a_prompt_moves_with_the_crop(store):
    def moved(**prompt):
        config = MaskingConfig(
            sam={}, keyframe_every=1, budget=None, frames_per_video=None, prompts={"s/*": prompt}
        )
        return _prompts({"s": store}, config)["s/a"]

    prompt = moved(box=(0, 20, 52, 40), points=[(40, 30), (2, 30)])
    assert (prompt.box, prompt.points) == ((0, 10, 18, 20), ((12, 15),))
    with pytest.raises(WorldloomError, match="crop cuts off"):
        moved(box=(0, 20, 10, 40))
