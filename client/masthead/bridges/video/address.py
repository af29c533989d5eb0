"""Reads a camera's `source`. No error here repeats any of it, since it may hold a password anywhere."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from urllib.parse import quote, unquote_to_bytes

_RTSP = re.compile(
    r"(?P<scheme>rtsps?)://(?:(?P<login>[^/?#]*)@)?(?P<host>[\w.-]+|\[[0-9a-fA-F:.]+\])(?P<port>:\d{1,5})?"
    r"(?P<path>[/?][^@#\s\0-\x1f]*)?(?:#(?P<options>[^@]*))?"
)
_V4L2 = re.compile(r"v4l2:(?P<path>/[^?\0]+)(?:\?(?P<options>.*))?")
_RTSP_PORT, _RTSPS_PORT = 554, 322
_MAX_LOGIN_LENGTH, _MAX_PATH_LENGTH = 127, 1023  # FFmpeg would cut off the rest.
_V4L2_FORMATS = ("mjpeg", "h264", "yuyv422", "uyvy422", "yuv420p", "nv12", "rgb24", "bgr24", "gray")
# Each option's pattern, and how to say it.
_RTSP_OPTIONS = {
    "clock": ("sender", "clock=sender"),
    "fingerprint": (r"(?i)[0-9a-f]{2}(:?[0-9a-f]{2}){31}", "fingerprint=SHA256"),
}
_V4L2_OPTIONS = {
    "size": (r"[1-9]\d{1,3}x[1-9]\d{1,3}", "size=WIDTHxHEIGHT"),
    "rate": (r"[1-9]\d{0,2}(\.\d{1,3})?", "rate=HZ"),
    "format": ("|".join(_V4L2_FORMATS), f"format={'|'.join(_V4L2_FORMATS)}"),
}


@dataclass(frozen=True)
class RtspAddress:
    host: str
    port: int
    is_encrypted: bool
    login: str = field(repr=False)
    """It is empty, or "USER:PASSWORD@" in %XX form."""
    path: str = field(repr=False)
    clock: str | None = None
    """It is "sender" if the camera's clock is set by this machine's, so that its sender reports are true."""
    fingerprint: str | None = None
    """The SHA-256 of the only certificate to trust, in lower-case hex. Without it, the system's authorities decide."""

    @property
    def url(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'rtsps' if self.is_encrypted else 'rtsp'}://{self.login}{host}:{self.port}{self.path}"

    def redirected(self, location: str) -> "RtspAddress":
        """Follows the camera's redirect. The password goes only to the same host. Raises ValueError."""
        if not (found := _RTSP.fullmatch(location)):
            raise ValueError("it does not lead to an RTSP address")
        target = _rtsp_address(found)
        if self.is_encrypted and not target.is_encrypted:
            raise ValueError("it leads to a connection that is not encrypted")
        login = target.login or (self.login if target.host == self.host else "")
        return replace(target, login=login, clock=self.clock, fingerprint=self.fingerprint)


@dataclass(frozen=True)
class V4l2Address:
    path: str
    size: str | None = None
    rate: str | None = None
    format: str | None = None


Address = RtspAddress | V4l2Address


def parse_address(source: str) -> Address:
    """Raises ValueError."""
    if source.startswith("v4l2"):
        if not (found := _V4L2.fullmatch(source)):
            raise ValueError("expected a device's whole path, as in v4l2:/dev/video0?size=1280x720")
        return V4l2Address(found["path"], **_options(found["options"], _V4L2_OPTIONS))
    # To guess where an odd password ends could send a part of it to the wrong host.
    if not (found := _RTSP.fullmatch(source)):
        raise ValueError(
            "expected USER:PASSWORD@HOST:PORT/PATH after the //; "
            "in a password write / ? # % as %2F %3F %23 %25, and in the path write @ and a space as %40 and %20"
        )
    return _rtsp_address(found)


def _rtsp_address(found: re.Match[str]) -> RtspAddress:
    if found["port"] and not 0 < int(found["port"][1:]) < 2**16:
        raise ValueError("the port must be from 1 to 65535")
    if len((path := found["path"] or "").encode()) > _MAX_PATH_LENGTH:
        raise ValueError(f"the path is over the limit of {_MAX_PATH_LENGTH} characters")
    is_encrypted, options = found["scheme"] == "rtsps", _options(found["options"], _RTSP_OPTIONS)
    if "fingerprint" in options:
        if not is_encrypted:
            raise ValueError("only an encrypted connection has a certificate to check; write rtsps://")
        options["fingerprint"] = options["fingerprint"].replace(":", "").lower()
    port = int(found["port"][1:]) if found["port"] else _RTSPS_PORT if is_encrypted else _RTSP_PORT
    return RtspAddress(found["host"].strip("[]").lower(), port, is_encrypted, _login(found["login"]), path, **options)


def _login(text: str | None) -> str:
    if not text:
        return ""
    user, _, password = (quote(unquote_to_bytes(part), safe="") for part in text.partition(":"))
    if len(login := f"{user}:{password}") > _MAX_LOGIN_LENGTH:
        raise ValueError(f"the user and password are over the limit of {_MAX_LOGIN_LENGTH} characters in %XX form")
    return f"{login}@"


def _options(text: str | None, known: Mapping[str, tuple[str, str]]) -> dict[str, str]:
    options = dict(option.partition("=")[::2] for option in text.split("&")) if text else {}
    if not all(key in known and re.fullmatch(known[key][0], value) for key, value in options.items()):
        raise ValueError(f"an option is wrong; expected {' or '.join(usage for _, usage in known.values())}")
    return options
