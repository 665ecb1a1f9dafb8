"""Stored frame n is grey level 10 n, so `frame_numbers` says which one each frame shows."""

from fractions import Fraction

import av
import numpy as np
import pytest
from helpers import frame_numbers
from PIL import Image

from worldloom.data.sources.folders import find_videos
from worldloom.data.sources.frames import FrameReader, frame_count, frame_rate
from worldloom.data.sources.images import image_folders
from worldloom.data.sources.ingest import checked_against_frames, ingest, moves_between_frames
from worldloom.data.sources.layouts import read_source
from worldloom.data.sources.recordings import Recording, VideoSpan
from worldloom.data.sources.video_folder import write_truth
from worldloom.data.store.sequences import SequenceStore
from worldloom.pipeline.errors import WorldloomError

SLOWING = [0, 0.1, 0.2, 0.3, 0.6, 0.9, 1.0]
SLOWING_SHOWN = [0, 1, 2, 3, 3, 3, 4, 4, 4, 5, 6]


def grey(number):
    return np.full((32, 32, 3), 10 * (number % 25), np.uint8)


def timed_video(path, seconds, rate=10, codec="libx264"):
    options = {"g": "3", "sc_threshold": "0"}
    clock = Fraction(1, 30000)
    with av.open(path, "w", options={"mpegts_flags": "initial_discontinuity"}) as container:
        stream = container.add_stream(codec, rate, options, width=32, height=32)
        stream.codec_context.time_base = clock
        for number, time in enumerate(seconds):
            frame = av.VideoFrame.from_ndarray(grey(number), format="rgb24")
            frame.pts, frame.time_base = round(time / clock), clock
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def animation(path, numbers, delay=100):
    first, *others = (Image.fromarray(grey(number)) for number in numbers)
    first.save(path, save_all=True, append_images=others, duration=delay, lossless=True)
    return path


def read(video, stride=1, decoder="pyav", **about):
    recording = Recording(video, **about)
    frames = FrameReader(recording, stride, decoder)
    numbers = frame_numbers(list(frames))
    assert frames.count == frame_count(recording)
    return numbers, frame_rate(recording)


@pytest.mark.parametrize("start", [0, 7.03])
@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mp4", "libx264"), ("a.mkv", "libx264"), ("a.ts", "libx264"), ("a.webm", "libvpx")],
)
def test_a_frame_is_repeated_while_it_is_shown(tmp_path, name, codec, start):
    path = timed_video(tmp_path / name, np.add(SLOWING, start), codec=codec)
    assert read(path) == (SLOWING_SHOWN, 10)
    assert read(path, 4)[0] == [0, 3, 4]


def test_decord_places_frames_alike(tmp_path):
    pytest.importorskip("decord")
    assert read(timed_video(tmp_path / "a.mp4", SLOWING), 2, "decord")[0] == SLOWING_SHOWN[::2]


def test_the_faster_of_two_unrelated_rates_is_kept(tmp_path):
    seconds = [*np.arange(6) / 10, *(0.6 + np.arange(8) * 0.27)]
    numbers, fps = read(timed_video(tmp_path / "a.mp4", seconds))
    assert fps == 10
    assert [numbers.index(n) for n in range(14)] == [0, 1, 2, 3, 4, 5, 6, 9, 11, 14, 17, 20, 22, 25]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
@pytest.mark.parametrize("rate", [Fraction(30000, 1001), 24, 120])
@pytest.mark.parametrize("jitter", [0, 0.4])
def test_a_constant_rate_gives_each_frame_once(tmp_path, name, rate, jitter):
    places = 90 + np.arange(75) + np.random.default_rng(0).uniform(-jitter, jitter, 75)
    numbers, fps = read(timed_video(tmp_path / name, places / float(rate), rate))
    assert numbers == list(range(25)) * 3
    assert fps == pytest.approx(rate, rel=0.02 if jitter else 1e-4)


def test_a_program_stream_gives_each_frame_once(tmp_path):
    noise = np.random.default_rng(0).integers(256, size=(48, 300, 3), dtype=np.uint8)
    with av.open(path := tmp_path / "a.vob", "w") as container:
        stream = container.add_stream("mpeg2video", 24, {"bf": "2"}, width=64, height=48)
        for left in range(70):
            frame = av.VideoFrame.from_ndarray(noise[:, left : left + 64].copy(), format="rgb24")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    assert len({frame.tobytes() for frame in FrameReader(Recording(path))}) == 70


def test_timestamps_win_over_the_rate_in_the_header(tmp_path):
    assert read(timed_video(tmp_path / "a.mkv", np.arange(8) / 5, 30)) == (list(range(8)), 5)


@pytest.mark.parametrize("name", ["a.gif", "a.webp", "a.png"])
@pytest.mark.parametrize(
    "numbers", [[0, 0, 0, 1, 2, 3], [0, 1, 2, 3, 3], [0, 0, 1, 1, 1, 2, 2], [0, 1, 2]]
)
def test_an_animation_keeps_the_equal_frames_that_its_writer_merged(tmp_path, name, numbers):
    assert read(animation(tmp_path / name, numbers)) == (numbers, 10)


@pytest.mark.parametrize(("delays", "fps"), [([30, 40, 30], 30), ([20, 10, 20], 60)])
def test_delays_that_were_rounded_are_a_constant_rate(tmp_path, delays, fps):
    assert read(animation(tmp_path / "a.gif", range(9), delays * 3)) == (list(range(9)), fps)


def test_animations_are_videos_and_still_images_are_frames(tmp_path):
    for name, numbers in {"a.webp": [0, 1], "b.png": [0, 1], "c.png": [0]}.items():
        animation(tmp_path / name, numbers)
    assert list(find_videos(tmp_path)) == ["a", "b"]
    assert image_folders(tmp_path) == {tmp_path: (tmp_path / "c.png",)}
    (tmp_path / "a.webp").write_bytes((tmp_path / "a.webp").read_bytes()[:-9])
    with pytest.raises(WorldloomError, match=r"a\.webp: .*truncated"):
        read(find_videos(tmp_path)["a"])


def test_a_leap_of_the_clock_is_one_step(tmp_path):
    wild = timed_video(tmp_path / "a.mkv", [0, 1e5, 1e5 + 0.1, 1e5 + 0.2])
    assert read(wild) == ([0, 1, 2, 3], 10)
    part = timed_video(tmp_path / "a.ts", np.arange(6) / 10).read_bytes()
    later = timed_video(tmp_path / "a.ts", 60 + np.arange(6) / 10).read_bytes()
    (tmp_path / "a.ts").write_bytes(part + later + part)
    assert read(tmp_path / "a.ts") == (list(range(6)) * 3, 10)


def test_a_pause_that_would_swamp_the_video_is_refused(tmp_path):
    with pytest.raises(WorldloomError, match=r"pause of 3000 s at 0\.20 s.*fps=RATE"):
        read(timed_video(tmp_path / "a.mkv", [0, 0.1, 0.2, 3000]))


def test_packets_before_the_first_key_frame_are_not_counted(tmp_path):
    whole = timed_video(tmp_path / "a.mkv", [0, 0.1, 0.2, *np.add(SLOWING, 0.3)])
    with av.open(whole) as old, av.open(tmp_path / "b.mkv", "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        for packet in list(old.demux())[1:-1]:
            packet.stream = stream
            new.mux(packet)
    assert read(tmp_path / "b.mkv")[0] == [3 + number for number in SLOWING_SHOWN]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_a_clip_is_cut_by_time(tmp_path, name):
    path = timed_video(tmp_path / name, np.add(SLOWING, 3))
    assert read(VideoSpan(path, 0.4, 0.8)) == ([3, 3, 4, 4], 10)
    assert read(VideoSpan(path, 0.7, 5)) == ([4, 4, 5, 6], 10)


def test_frames_stay_with_the_rows_of_a_data_set_that_states_its_rate(tmp_path):
    path = timed_video(tmp_path / "a.mp4", SLOWING)
    assert read(path, fps=5) == (list(range(7)), 5)
    assert read(VideoSpan(path, 0.3, 1.0, 3), fps=5) == ([3, 4, 5], 5)


@pytest.mark.parametrize(
    "table",
    [
        "start,stop\na,x,0.3,0.9",
        "start_frame,stop_frame\na,x,3,5",
        "start_frame,duration_frames\na,x,3,2",
    ],
)
def test_captions_and_truth_follow_their_frames(tmp_path, table):
    (source := tmp_path / "source").mkdir()
    timed_video(source / "a.mp4", SLOWING)
    (source / "captions.csv").write_text(f"video,caption,{table}")
    np.savez(source / "a.truth.npz", **dict.fromkeys(("masks", "tracks", "visible"), np.arange(7)))
    recordings = read_source(source)
    ingest(recordings, tmp_path / "out")
    store = SequenceStore(tmp_path / "out", "episodes")
    assert store.records[0]["segments"] == [{"caption": "x", "start": 3, "stop": 9}]
    write_truth(recordings, store, tmp_path / "truth")
    truth = SequenceStore(tmp_path / "truth", "truth")
    assert truth.sequence("a", "tracks")[:].tolist() == SLOWING_SHOWN


def test_actions_follow_their_frames_and_a_move_is_made_once(tmp_path):
    timed_video(tmp_path / "a.mp4", SLOWING)
    for part in ("actions", "states"):
        np.save(tmp_path / f"a.{part}.npy", np.arange(7))
    recording = read_source(tmp_path)["a"]
    assert checked_against_frames(recording, 11, 10)[:, 0].tolist() == SLOWING_SHOWN
    assert recording.states.read().tolist() == SLOWING_SHOWN
    assert moves_between_frames(recording)[:, 0].tolist() == [0, 1, 2, 0, 0, 3, 0, 0, 4, 5, 6]
    np.save(tmp_path / "a.actions.npy", np.arange(11))
    assert checked_against_frames(recording, 11, 10)[:, 0].tolist() == list(range(11))
    assert moves_between_frames(recording) is None
    np.save(tmp_path / "a.actions.npy", np.arange(9))
    with pytest.raises(WorldloomError, match=r"9 actions, for 11 frames.* 7 as the file stores"):
        checked_against_frames(recording, 11, 10)
