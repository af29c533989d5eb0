"""One holder's folder of TLS files, as `masthead certs` writes it."""

import ssl
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from masthead.messages.errors import InputError

DAEMON_NAME = "masthead"
"""The host name in every daemon's certificate. It is fixed because a boat's address changes with its link."""


@dataclass(frozen=True)
class Credentials:
    authority: Path
    certificate: Path
    key: Path

    @staticmethod
    def within(folder: Path) -> "Credentials":
        return Credentials(folder / "ca.crt", folder / "tls.crt", folder / "tls.key")

    @staticmethod
    def open(folder: str | PathLike[str]) -> "Credentials":
        """Checks a folder's TLS files, and raises InputError. gRPC itself would fail to connect and not say why."""
        credentials = Credentials.within(Path(folder))
        for path in vars(credentials).values():
            if not path.is_file():
                advice = "give one holder's folder, such as certs/daemon or certs/watcher, from `masthead certs`"
                raise InputError(str(folder), f"it has no {path.name}; {advice}")
        try:
            credentials.ssl_context(ssl.PROTOCOL_TLS_CLIENT)
        except ssl.SSLError:
            raise InputError(str(folder), "its files are damaged, or do not belong together") from None
        except OSError as error:
            raise InputError(str(folder), f"cannot read its files: {error.strerror}") from None
        return credentials

    def ssl_context(self, protocol: "ssl._SSLMethod") -> ssl.SSLContext:
        context = ssl.SSLContext(protocol)
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations(self.authority)
        context.load_cert_chain(self.certificate, self.key, password="")
        return context
