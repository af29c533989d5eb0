"""Opens a camera, reads its packets, and knows when each was taken."""

import errno
import struct
import time
from collections.abc import Iterator
from typing import Any

import av

from masthead.bridges.video.address import Address, RtspAddress, V4l2Address
from masthead.bridges.video.backlog import Packet
from masthead.bridges.video.relay import TIMEOUT_S, relay_to
from masthead.bridges.video.reports import CameraError
from masthead.bridges.video.stream_clock import StreamClock
from masthead.messages import limits

_CODECS = ("h264", "hevc", "mjpeg", "rawvideo")  # those in which damage is known to be found
_OPTIONS = {
    "probesize": "32",  # the least allowed; probing holds back the first pictures
    "codec_whitelist": ",".join(_CODECS),
    "max_pixels": str(limits.MAX_IMAGE_PIXELS),
}
_RTSP_OPTIONS = {
    "rtsp_transport": "tcp",  # UDP would listen on ports that the rig does not name.
    "protocol_whitelist": "tcp",
    "allowed_media_types": "video",
    "timeout": str(TIMEOUT_S * 10**6),  # in microseconds
    "reorder_queue_size": "2",  # With no queue, FFmpeg does not look for gaps in the packets' numbers.
}
_MAX_REDIRECTS = 5
_LOSS_MESSAGE = "RTP: missed"
_MAX_CAPTURE_AGE_NS = 5_000_000_000  # A driver's first stamp that seems older is on another clock.
# An older FFmpeg gives a held packet the sender's time of the next one, which released it.
_HELD_PACKET_HAS_NEXT_TIME = av.library_versions["libavformat"] < (62, 12)


class Source:
    """One open connection. `decoder` is PyAV's codec context for its video."""

    def __init__(self, container: Any, held_packets: int = 0) -> None:
        self._container = container
        videos = container.streams.video
        self.decoder: Any = videos[0].codec_context if videos else None
        if self.decoder is None or self.decoder.name not in _CODECS:
            container.close()
            raise CameraError("it has no H.264, H.265 or MJPEG video; choose one of those in the camera's settings")
        self._stream = videos[0]
        self._clock = StreamClock(held_packets if self.decoder.name != "mjpeg" else 0)

    def close(self) -> None:
        self._container.close()

    def packets(self) -> Iterator[Packet]:
        suspects = 0
        with av.logging.Capture() as log:
            for data in self._container.demux(self._stream):
                if any(_LOSS_MESSAGE in message for _, _, message in log):
                    suspects = 2  # The next picture has begun to arrive, so the gap may be in either.
                log.clear()
                if data.pts is None and not data.size:  # This is how PyAV ends a stream.
                    return
                if data.pts is not None:
                    self._note_arrival(data, time.monotonic_ns())
                yield Packet(data, after_loss=suspects > 0 or data.is_corrupt or not data.size)
                suspects = max(suspects - 1, 0)

    def captured_ns(self, pts: int | None) -> int | None:
        """When a picture was taken, on the monotonic clock, or None if that is not known."""
        offset_ns = self._offset_ns()
        return None if pts is None or offset_ns is None else self._stream_ns(pts) + offset_ns

    def _stream_ns(self, pts: int) -> int:
        return int(pts * self._stream.time_base * 10**9)

    def _note_arrival(self, data: Any, arrival_ns: int) -> None:
        self._clock.note(self._stream_ns(data.pts), arrival_ns)

    def _offset_ns(self) -> int | None:
        return self._clock.offset_ns


class RtspSource(Source):
    def __init__(self, address: RtspAddress) -> None:
        # FFmpeg finds the end of an H.264 or H.265 picture by the start of the next.
        super().__init__(_open_rtsp(address), held_packets=1)


class SenderTimedSource(RtspSource):
    """Believes the RTCP sender reports, but only where they make a picture older."""

    _sender_offset_ns: int | None = None
    _next_sent_ns: int | None = None

    def _note_arrival(self, data: Any, arrival_ns: int) -> None:
        super()._note_arrival(data, arrival_ns)
        sent_ns = None
        if reference := data.get_sidedata("prft"):  # It begins with the sender's wall clock, in microseconds.
            sent_ns = struct.unpack_from("q", bytes(reference))[0] * 1000 - time.time_ns() + time.monotonic_ns()
        if _HELD_PACKET_HAS_NEXT_TIME and self.decoder.name != "mjpeg":
            sent_ns, self._next_sent_ns = self._next_sent_ns, sent_ns
        if sent_ns is not None:
            self._sender_offset_ns = sent_ns - self._stream_ns(data.pts)

    def _offset_ns(self) -> int | None:
        own_ns, senders_ns = super()._offset_ns(), self._sender_offset_ns
        return None if own_ns is None or senders_ns is None else min(own_ns, senders_ns)


class V4l2Source(Source):
    """Most drivers stamp each picture on the monotonic clock. Any other clock is followed like a stream's."""

    _is_monotonic: bool | None = None

    def __init__(self, address: V4l2Address) -> None:
        chosen = {"video_size": address.size, "framerate": address.rate}
        options = {key: value for key, value in chosen.items() if value}
        try:  # Over USB 2, only MJPEG gives a large picture at the full rate.
            container = _open(address.path, "v4l2", options | {"input_format": address.format or "mjpeg"})
        except av.FFmpegError as error:
            if error.errno != errno.EINVAL:
                raise
            if address.format:
                raise CameraError(f"the device does not give the format {address.format}") from None
            container = _open(address.path, "v4l2", options)
        super().__init__(container)

    def _note_arrival(self, data: Any, arrival_ns: int) -> None:
        age_ns = arrival_ns - self._stream_ns(data.pts)
        if self._is_monotonic is None or age_ns < 0:
            self._is_monotonic = 0 <= age_ns < _MAX_CAPTURE_AGE_NS
        if not self._is_monotonic:
            super()._note_arrival(data, arrival_ns)

    def _offset_ns(self) -> int | None:
        return 0 if self._is_monotonic else super()._offset_ns()


def check_supported(address: Address) -> None:
    """Raises ValueError."""
    if isinstance(address, RtspAddress) and address.clock and not hasattr(av.Packet, "get_sidedata"):
        raise ValueError(f"clock=sender needs PyAV 16.1 or later, and this is {av.__version__}")


def open_source(address: Address) -> Source:
    if isinstance(address, V4l2Address):
        return V4l2Source(address)
    return SenderTimedSource(address) if address.clock else RtspSource(address)


def _open_rtsp(address: RtspAddress) -> Any:
    first_host = address.host
    for _ in range(_MAX_REDIRECTS + 1):
        with relay_to(address) as relay:
            try:
                return _open(relay.url, "rtsp", _RTSP_OPTIONS)
            except av.FFmpegError as error:
                if isinstance(error, av.error.HTTPUnauthorizedError) and address.host != first_host:
                    cause = f"the camera redirects to {address.host}, which asks for a password"
                    raise CameraError(f"{cause}; to give it one, name that host in the source") from None
                if relay.redirect is None:
                    raise
        try:
            address = address.redirected(relay.redirect)
        except ValueError as error:
            raise CameraError(f"the camera's redirect is refused: {error}") from None
    raise CameraError(f"the camera redirects more than {_MAX_REDIRECTS} times")


def _open(url: str, container_format: str, options: dict[str, str]) -> Any:
    # A camera's title need not be UTF-8. Before version 19, PyAV must be told so.
    leniency = {"metadata_errors": "replace"} if int(av.__version__.partition(".")[0]) < 19 else {}
    return av.open(url, format=container_format, options=_OPTIONS | options, **leniency)
