"""Output for people. Progress and notes go to stderr, so that stdout can be piped."""

from collections.abc import Iterable
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn, track
from rich.table import Column, Table

from masthead.client.text import printable

_Item = TypeVar("_Item")

out = Console(highlight=False, markup=False, emoji=False)
err = Console(highlight=False, markup=False, emoji=False, stderr=True)


def print_line(text: str = "", style: str = "") -> None:
    """Prints one line of a command's result, without control codes and without wrapping it."""
    out.print(printable(text), style=style, soft_wrap=True)


def note(text: str) -> None:
    err.print(printable(text), style="yellow", soft_wrap=True)


def progress_bar(title: str) -> Progress:
    columns = TextColumn(title), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    return Progress(*columns, console=err, transient=True)


def with_progress(items: Iterable[_Item], title: str, total: int | None = None) -> Iterable[_Item]:
    return track(items, title, total, console=err, transient=True)


def table_of_figures(title: str, headings: Iterable[str]) -> Table:
    """A table with a column of names under `title`, and a column of figures under each heading."""
    figures = (Column(heading, justify="right") for heading in headings)
    return Table(Column(title, no_wrap=True), *figures, box=None, header_style="bold", pad_edge=False)


def print_error(text: str) -> None:
    err.print(f"error: {printable(text)}", style="bold red", soft_wrap=True)
