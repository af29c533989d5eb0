"""Makes text from a device or a file safe to show."""


def printable(text: str) -> str:
    """Replaces unprintable characters, which could control a terminal or end a ROS string."""
    return "".join(character if character.isprintable() else "?" for character in text)
