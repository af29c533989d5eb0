"""`masthead certs`."""

from pathlib import Path

from masthead.cli.terminal import print_line
from masthead.messages import Role
from masthead.server.runtime.certificates import DAEMON, issue


def run(folder: Path, hosts: list[str], names: dict[Role, list[str] | None]) -> None:
    made = issue(folder, hosts, [(role, name) for role, given in names.items() for name in given or ()])
    lines = [
        *(f"{'Made' if new else 'Kept'}  {holder}" for holder, new in made.items()),
        "",
        f"On the boat:  masthead serve --listen 0.0.0.0:50051 --certs {folder / DAEMON}",
        f"On shore:     masthead view --server BOAT:50051 --certs {folder / Role.WATCHER.value}",
        "Copy each folder to its holder alone. Keep the authority off the boat: it is needed only to issue more.",
    ]
    for line in lines:
        print_line(line)
