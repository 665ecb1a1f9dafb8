from contextlib import suppress

import av
import numpy as np
import pytest
from helpers import decode, encoded_video, frame_numbers, numbered_video

from worldloom.data.sources import video, video_headers
from worldloom.data.store.video_files import write_video
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.params import MAX_SIDE


def frames_of(path, **options):
    return np.concatenate(list(decode(path, **options)))


@pytest.fixture
def noisy(tmp_path):
    noise = np.random.default_rng(0).integers(256, size=(30, 8, 12, 3), dtype=np.uint8)
    write_video(tmp_path / "noisy.mp4", noise.repeat(8, 1).repeat(8, 2), 25)
    return tmp_path / "noisy.mp4"


def remuxed(source, target, rotation=None, mirrored=False, skipped=0, **options):
    with av.open(source) as old, av.open(target, "w", options=options) as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        if rotation or mirrored:
            stream.set_display_rotation(rotation or 0, hflip=mirrored)
        for packet in old.demux():
            if packet.dts is not None:
                packet.pts -= skipped * packet.duration  # the muxer hides what is before 0
                packet.dts -= skipped * packet.duration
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


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_the_display_matrix_is_applied(noisy, tmp_path, turns, mirrored):
    shown = frames_of(remuxed(noisy, tmp_path / "phone.mp4", 90 * turns, mirrored))
    turned = np.rot90(frames_of(noisy), turns, axes=(1, 2))
    np.testing.assert_array_equal(shown, turned[:, :, ::-1] if mirrored else turned)


def test_a_turn_of_any_other_angle_is_applied(tmp_path):
    frames = np.zeros((2, 64, 64, 3), np.uint8)
    frames[:, 28:36, 48:56] = 255  # 20 pixels right of the centre
    write_video(tmp_path / "a.mp4", frames, 25)
    shown = frames_of(remuxed(tmp_path / "a.mp4", tmp_path / "b.mp4", 30))[0, ..., 0]
    np.testing.assert_allclose(np.argwhere(shown > 128).mean(0), [21.5, 48.8], atol=0.5)


def test_decord_refuses_what_it_would_show_otherwise(noisy, tmp_path):
    pytest.importorskip("decord")
    with pytest.raises(WorldloomError, match="does not show it as a player does"):
        frames_of(remuxed(noisy, tmp_path / "mirrored.mp4", mirrored=True), decoder="decord")


def test_an_edit_list_is_honoured_in_decoding_and_in_counting(tmp_path):
    trimmed = remuxed(numbered_video(tmp_path / "a.mp4", 20), tmp_path / "b.mp4", skipped=7)
    assert frame_numbers(frames_of(trimmed)) == list(range(7, 20))
    np.testing.assert_allclose(video_headers.probe(trimmed).stamps, np.arange(13) / 25)


def test_cover_art_is_not_the_video(tmp_path):
    with av.open(tmp_path / "a.mp4", "w") as container:
        cover = container.add_stream("png", 1, width=32, height=32)
        film = container.add_stream("mpeg4", 10, width=32, height=32)
        cover.pix_fmt, cover.disposition = "rgb24", av.stream.Disposition.attached_pic
        for stream, levels in ((cover, [250]), (film, [0, 10, 20])):
            for level in levels:
                pixels = np.full((32, 32, 3), level, np.uint8)
                container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
            container.mux(stream.encode())
    # The muxer puts the cover last. Taggers put it first, and so FFmpeg does.
    content = (tmp_path / "a.mp4").read_bytes()
    track, cover = content.rindex(b"trak") - 4, content.rindex(b"udta") - 4
    (tmp_path / "a.mp4").write_bytes(content[:track] + content[cover:] + content[track:cover])
    with av.open(tmp_path / "a.mp4") as container:
        assert container.streams.video[0].name == "png"
    assert frame_numbers(frames_of(tmp_path / "a.mp4")) == [0, 1, 2]


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.avi", "mpeg4"),
        ("a.wmv", "wmv2"),
        ("a.flv", "flv"),
        ("a.webm", "libvpx"),
        ("a.mkv", "libx264"),
    ],
)
def test_a_cut_anywhere_is_refused_or_costs_no_frame(tmp_path, name, codec):
    path = tmp_path / name
    encoded_video(path, range(20), codec)
    content = path.read_bytes()
    assert frame_numbers(frames_of(path)) == list(range(20))
    for length in np.random.default_rng(0).integers(len(content), size=25):
        path.write_bytes(content[:length])
        with suppress(WorldloomError):
            assert len(frames_of(path)) == 20, length


@pytest.mark.parametrize("codec", ["libx264", "mpeg4"])
def test_damage_inside_a_frame_is_refused(noisy, tmp_path, codec):
    path = tmp_path / "a.mp4"
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, 25, width=96, height=64)
        for pixels in frames_of(noisy):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode())
    with av.open(path) as container:
        start, size = [(packet.pos, packet.size) for packet in container.demux()][15]
    content = bytearray(path.read_bytes())
    content[start + size // 3 : start + size] = bytes(size - size // 3)
    path.write_bytes(content)
    with pytest.raises(WorldloomError, match=r"a\.mp4: .*damaged"):
        frames_of(path)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_the_frame_limit_holds_whatever_the_header_gives(tmp_path, monkeypatch, name):
    monkeypatch.setattr(video_headers, "MAX_FRAMES", 10)
    encoded_video(tmp_path / name, range(12), "libx264")
    with pytest.raises(WorldloomError, match="past the limit of 10 frames"):
        video.probe(tmp_path / name)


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
        video.probe(numbered_video(tmp_path / "wide.mp4", 1, (16, MAX_SIDE + 16)))
