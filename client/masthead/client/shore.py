"""Chooses the scene rate and size for a slow link."""

from typing import Any

from masthead.messages.limits import MIN_BYTES_PER_S

# The link is idle while each request crosses it. With this share, 1 Hz is sustained at a round trip of 0.6 s.
_SHARE_OF_LINK = 0.35


def pace_for(link_kbps: float | None, rate_hz: float | None = None, usual_rate_hz: float = 0.0) -> dict[str, Any]:
    """Return keyword arguments for `Client.watch`. With no `link_kbps`, the link is assumed to be fast."""
    if link_kbps is None:
        return {"max_rate_hz": rate_hz or usual_rate_hz}
    budget = max(round(link_kbps * 1000 / 8 * _SHARE_OF_LINK), MIN_BYTES_PER_S)
    return {"max_rate_hz": rate_hz or 1.0, "max_bytes_per_s": budget}
