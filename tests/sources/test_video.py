import av
import numpy as np
import pytest
from helpers import decode, frame_numbers, numbered_video

from worldloom.pipeline.errors import WorldloomError
from worldloom.sources import video
from worldloom.store.video_files import write_video


def frames_of(path, **options):
    return np.concatenate(list(decode(path, **options)))


@pytest.fixture
def noisy(tmp_path):
    noise = np.random.default_rng(0).integers(256, size=(30, 8, 12, 3), dtype=np.uint8)
    write_video(tmp_path / "noisy.mp4", noise.repeat(8, 1).repeat(8, 2), 25)
    return tmp_path / "noisy.mp4"


def remuxed(source, target, rotation=None, **options):
    with av.open(source) as old, av.open(target, "w", options=options) as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        if rotation:
            stream.set_display_rotation(rotation)
        for packet in old.demux():
            if packet.dts is not None:
                packet.stream = stream
                new.mux(packet)
    return target


def test_frames_come_in_order_at_a_stride_and_size_across_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(video, "BLOCK_BYTES", 1000)
    frames = frames_of(numbered_video(tmp_path / "take:1 é.mp4", 20), size=(9, 15), stride=3)
    assert frames.shape == (7, 9, 15, 3)
    assert frame_numbers(frames) == [0, 3, 6, 9, 12, 15, 18]


@pytest.mark.parametrize("options", [{}, {"size": (20, 20), "stride": 4}])
def test_decord_agrees_with_pyav(noisy, options):
    pytest.importorskip("decord")
    ours, theirs = (frames_of(noisy, decoder=name, **options) for name in ("pyav", "decord"))
    assert ours.shape == theirs.shape
    assert np.abs(ours.astype(int) - theirs).mean() < 1


def test_decord_agrees_with_pyav_on_real_clevrer(samples):
    pytest.importorskip("decord")
    path = samples / "clevrer/video_00003.mp4"
    ours, theirs = (frames_of(path, decoder=name) for name in ("pyav", "decord"))
    assert ours.shape == theirs.shape == (128, 320, 480, 3)
    assert np.abs(ours.astype(np.int16) - theirs).mean() < 1


def test_a_rotation_flag_is_applied(noisy, tmp_path):
    turned = frames_of(remuxed(noisy, tmp_path / "phone.mp4", rotation=90))
    np.testing.assert_array_equal(turned, np.rot90(frames_of(noisy), axes=(1, 2)))


@pytest.mark.parametrize("decoder", ["pyav", "decord"])
@pytest.mark.parametrize("kept", [0.0, 0.5, 0.9])
@pytest.mark.parametrize(
    ("name", "options"), [("a.mp4", {}), ("a.mp4", {"movflags": "faststart"}), ("a.mkv", {})]
)
def test_a_truncated_video_is_named(noisy, tmp_path, name, options, kept, decoder):
    if decoder == "decord":
        pytest.importorskip("decord")
    path = remuxed(noisy, tmp_path / name, **options)
    assert len(frames_of(path, decoder=decoder)) == 30
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(WorldloomError, match=rf"{name}: .*truncated"):
        frames_of(path, decoder=decoder)


def test_a_git_lfs_pointer_is_named(tmp_path):
    (tmp_path / "a.mp4").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\n")
    with pytest.raises(WorldloomError, match="Git LFS pointer"):
        video.probe(tmp_path / "a.mp4")


def test_a_video_past_the_limit_is_refused_from_its_header(tmp_path):
    with pytest.raises(WorldloomError, match="past the limit"):
        video.probe(numbered_video(tmp_path / "wide.mp4", 1, (16, video.MAX_SIDE + 16)))
