"""Makes text from a device or a file safe to show."""


def printable(text: str) -> str:
    """Replace unprintable characters, so that the text cannot send control codes to a terminal."""
    return "".join(character if character.isprintable() else "?" for character in text)
