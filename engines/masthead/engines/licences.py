"""The licence of something that is made from several sources."""

from collections.abc import Iterable


def joined_licences(licences: Iterable[str]) -> str:
    """Returns one SPDX expression that requires all of them, with each term once. It is empty if they all are."""
    terms = {term.strip() for licence in licences for term in licence.split(" AND ")}
    return " AND ".join(sorted(terms - {""}))
