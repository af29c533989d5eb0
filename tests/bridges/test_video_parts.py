"""A camera's address, clock, backlog, decoder and JPEG, each alone."""

from contextlib import suppress
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest
import simplejpeg

pytest.importorskip("av")

import av

from masthead.bridges.link import OutputOptions
from masthead.bridges.protocols import make_links
from masthead.bridges.video.address import parse_address
from masthead.bridges.video.backlog import Backlog, Packet
from masthead.bridges.video.decoder import Decoder, SkippedPictureError
from masthead.bridges.video.jpeg import JpegEncoder
from masthead.bridges.video.reports import CameraError
from masthead.bridges.video.stream_clock import StreamClock
from masthead.messages import InputError
from tests.bridges.video_support import CAMERA, paint
from tests.support import rig_of

MS = 10**6


def link_for(source, **keys):
    return make_links(rig_of(bow=CAMERA | {"source": source, **keys}), [], OutputOptions())[0]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("rtsp://admin:Zq7/x@camera/1", "%2F"),
        ("rtsp://admin:77/Zq7@camera/1", "%2F"),
        ("rtsp://admin:77#Zq7@camera/1", "%23"),
        ("rtsp://admin:Zq7?@camera/1", "%3F"),
        ("rtsp://admin:Zq7", "HOST"),
        ("rtsp:admin:Zq7@camera", "HOST"),
        ("rtsp://camera/1\r\nZq7: x", "HOST"),
        ("rtsp://camera:70000/Zq7", "port"),
        (f"rtsp://admin:{'Zq7' * 50}@camera", "limit of 127"),
        (f"rtsp://camera/{'Zq7' * 400}", "limit of 1023"),
        ("rtsp://camera/1?password=a#Zq7", "clock=sender"),
        ("rtsps://camera/1#fingerprint=Zq7", "fingerprint=SHA256"),
        (f"rtsp://admin:Zq7@camera/1#fingerprint={'0' * 64}", "write rtsps"),
        ("v4l2:video0", "whole path"),
        ("v4l2:/dev/video0?size=big", "size=WIDTHxHEIGHT"),
        ("v4l2:/dev/video0?fps=30", "rate=HZ"),
    ],
)
def test_a_bad_source_is_refused_without_repeating_it(source, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        link_for(source)
    assert "Zq7" not in str(refusal.value)


def test_odd_characters_in_a_password_are_encoded_once():
    address = parse_address("rtsp://me:a@b:c d%2F[é]100%@[::1]:8554/live?channel=1&x=%40")
    assert address.url == "rtsp://me:a%40b%3Ac%20d%2F%5B%C3%A9%5D100%25@[::1]:8554/live?channel=1&x=%40"


def test_a_redirect_cannot_end_the_encryption_or_change_the_trusted_certificate():
    address = parse_address(f"rtsps://admin:Zq7@camera/1#fingerprint={'A' * 64}")
    moved = address.redirected(f"rtsps://relay/2#fingerprint={'b' * 64}")
    assert (moved.url, moved.fingerprint) == ("rtsps://relay:322/2", "a" * 64)
    assert moved.redirected("rtsps://relay:8322/3").login == ""
    with pytest.raises(ValueError, match="not encrypted"):
        address.redirected("rtsp://camera/2")


def test_a_stated_clock_offset_replaces_the_default_even_if_it_is_zero():
    assert link_for("v4l2:/dev/video0").sensors["bow"].clock_offset_s == -0.03
    assert link_for("rtsp://camera", clock_offset_s=0).sensors["bow"].clock_offset_s == 0


def stamp_errors_ms(arrivals_ms, held_packets=0):
    """Pictures are taken each 40 ms. For each that gets a stamp, how much newer than the truth that is."""
    clock, errors_ms = StreamClock(held_packets), []
    for index, arrival_ms in enumerate(arrivals_ms):
        clock.note(index * 40 * MS, round(arrival_ms * MS))
        errors_ms += [] if clock.offset_ns is None else [clock.offset_ns / MS]
    return errors_ms


@pytest.mark.parametrize("speed", [1000, 2, 1.3])
def test_a_burst_of_old_pictures_at_connection_gets_no_stamps(speed):
    taken_ms = np.arange(300) * 40
    errors_ms = stamp_errors_ms(np.maximum(taken_ms, 1500 + taken_ms / speed))
    assert len(errors_ms) > 100 and max(errors_ms) < 1


def test_a_pause_in_the_first_burst_does_not_end_it():
    taken_ms = np.arange(200) * 40
    assert max(stamp_errors_ms(np.maximum(taken_ms, np.where(taken_ms < 400, 2000, 3000)))) < 1


def test_the_wait_for_the_next_picture_is_counted():
    assert stamp_errors_ms(np.arange(50) * 40 + 40, held_packets=1)[-1] == 0


@pytest.mark.parametrize(("arrival_step_ms", "cause"), [(44, "fallen behind"), (30, "do not keep pace")])
def test_a_stream_that_leaves_real_time_is_given_up(arrival_step_ms, cause):
    with pytest.raises(CameraError, match=cause):
        stamp_errors_ms(np.arange(400) * arrival_step_ms)


def test_a_step_back_in_the_streams_time_needs_a_new_connection():
    (clock := StreamClock(0)).note(5000 * MS, 0)
    with pytest.raises(CameraError, match="stepped back"):
        clock.note(0, 40 * MS)


@pytest.mark.parametrize(("key_frame_period", "size", "most"), [(10, 1, 10), (10**6, 1, 300), (10**6, 2**23, 5)])
def test_a_slow_decoders_backlog_is_bounded(key_frame_period, size, most):
    backlog, lengths = Backlog(), []
    for index in range(1000):
        backlog.put(Packet(SimpleNamespace(size=size, is_keyframe=index % key_frame_period == 0)))
        lengths.append(len(backlog))
    assert max(lengths) == most and next(iter(backlog)).after_drop


def encoded(codec, options, size_px=(192, 108)):
    encoder = av.CodecContext.create(codec, "w")
    encoder.width, encoder.height, encoder.pix_fmt, encoder.time_base = *size_px, "yuv420p", Fraction(1, 20)
    encoder.thread_count, encoder.options = 1, {"g": "10", "preset": "ultrafast", **options}
    frames = [
        av.VideoFrame.from_ndarray(paint(i * 50 * MS, *size_px), "gray").reformat(format="yuv420p") for i in range(40)
    ]
    for index, frame in enumerate(frames):
        frame.pts = index
    return [packet for frame in [*frames, None] for packet in encoder.encode(frame)]


def decoded(codec, packets):
    decoder, frames = Decoder(av.CodecContext.create(codec, "r")), []
    av.logging.set_level(av.logging.DEBUG)
    av.logging.set_skip_repeated(False)
    try:
        for packet in packets:
            with suppress(SkippedPictureError):
                frames += decoder.decode(Packet(packet))
    finally:
        av.logging.set_level(None)
    return frames


STREAMS = {
    "h264": ("h264", "libx264", {"tune": "zerolatency"}),
    "h264 with gradual refresh": ("h264", "libx264", {"tune": "zerolatency", "x264-params": "intra-refresh=1"}),
    "h264 with B-frames": ("h264", "libx264", {"x264-params": "bframes=2:b-adapt=0:open-gop=1"}),
    "h265": ("hevc", "libx265", {"tune": "zerolatency", "x265-params": "log-level=none"}),
    "h265 with B-frames": ("hevc", "libx265", {"x265-params": "log-level=none:bframes=2:repeat-headers=1"}),
}


@pytest.mark.parametrize("stream", STREAMS)
def test_a_late_start_or_a_picture_that_a_relay_dropped_damages_no_other(stream):
    codec, encoder, options = STREAMS[stream]
    packets = encoded(encoder, options)
    truth = {frame.pts: frame.to_ndarray() for frame in decoded(codec, packets)}
    assert len(truth) >= 38
    cases = [packets[first:] for first in range(1, 15)]
    if stream != "h264 with B-frames":  # There, only a gap in RTP's numbers shows the loss.
        cases += [packets[:lost] + packets[lost + 1 :] for lost in range(1, 15)]
    for case in cases:
        frames = decoded(codec, case)
        assert [frame.pts for frame in frames[-5:]] == sorted(truth)[-5:]
        assert [frame.pts for frame in frames if not np.array_equal(frame.to_ndarray(), truth[frame.pts])] == []


def test_the_size_may_change_within_a_stream():
    options, encoder = {"tune": "zerolatency"}, JpegEncoder()
    frames = decoded("h264", encoded("libx264", options)[:2] + encoded("libx264", options, (1024, 128))[:2])
    sizes_px = [simplejpeg.decode_jpeg_header(encoder.encode(frame))[:2] for frame in frames]
    assert sizes_px == [(108, 192), (108, 192), (120, 960), (120, 960)]


@pytest.mark.parametrize(
    ("colorspace", "color_range", "yuv"), [(1, 1, (76, 110, 199)), (6, 1, (89, 104, 199)), (1, 2, (70, 107, 209))]
)
def test_a_red_buoy_keeps_its_colour(colorspace, color_range, yuv):
    """In BT.709 and BT.601 at video levels, and BT.709 at full range."""
    frame = av.VideoFrame(1280, 720, "yuv420p")
    for plane, value in zip(frame.planes, yuv, strict=True):
        plane.update(bytes([value]) * plane.buffer_size)
    frame.colorspace, frame.color_range = colorspace, color_range
    assert simplejpeg.decode_jpeg(JpegEncoder().encode(frame))[50, 50].tolist() == pytest.approx([198, 36, 33], abs=4)
