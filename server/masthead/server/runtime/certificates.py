"""The boat's own certificate authority."""

import ipaddress
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta, timezone
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from masthead.messages import InputError, Role
from masthead.messages.credentials import DAEMON_NAME, Credentials

DAEMON = "daemon"
# A Jetson with no battery for its clock boots in 1970.
_NOT_BEFORE = datetime(1970, 1, 1, tzinfo=timezone.utc)
_EARLIEST_NOW = datetime(2026, 1, 1, tzinfo=timezone.utc)
_AUTHORITY_YEARS, _HOLDER_YEARS = 30, 10
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,39}")
_HOST = re.compile(r"[A-Za-z0-9]([A-Za-z0-9.-]{0,251}[A-Za-z0-9])?")
_USES = (
    "digital_signature", "content_commitment", "key_encipherment", "data_encipherment", "key_agreement",
    "key_cert_sign", "crl_sign", "encipher_only", "decipher_only",
)  # fmt: skip


def issue(folder: Path, hosts: Iterable[str], named: Iterable[tuple[Role, str]]) -> dict[Path, bool]:
    """Creates the certificates that `folder` lacks, and overwrites nothing.

    Returns each holder's folder, and whether it is new.
    """
    holders = {DAEMON: DAEMON} | {role.value: f"{role.value}/{role.value}" for role in Role}
    for role, name in named:
        if not _NAME.fullmatch(name):
            raise InputError(f"--{role.value}", f"{name[:50]!r} is not up to 40 letters, digits, dots and dashes")
        holders[f"{role.value}-{name}"] = f"{role.value}/{name}"
    names = [_alternative_name(host) for host in dict.fromkeys([DAEMON_NAME, "localhost", "127.0.0.1", "::1", *hosts])]
    _check_hosts(folder / DAEMON, names)
    made = {folder / "authority": not (folder / "authority").exists()}
    if made[folder / "authority"]:
        if orphans := [holder for holder in holders if (folder / holder).exists()]:
            raise InputError(str(folder), f"it has {orphans[0]} but no authority; put that back, or use a new folder")
        _make_authority(folder / "authority")
    for holder, common_name in holders.items():
        made[folder / holder] = not (folder / holder).exists()
        if made[folder / holder]:
            _make_holder(folder / holder, folder / "authority", common_name, names if holder == DAEMON else [])
    return made


def open_daemon_credentials(folder: Path) -> Credentials:
    """Opens the daemon's credentials. Raises InputError.

    A client's certificate is refused, because the daemon would start with it but nobody could connect.
    """
    credentials = Credentials.open(folder)
    for extension in x509.load_pem_x509_certificate(credentials.certificate.read_bytes()).extensions:
        if isinstance(extension.value, x509.ExtendedKeyUsage) and ExtendedKeyUsageOID.SERVER_AUTH in extension.value:
            return credentials
    raise InputError(str(folder), f"this certificate cannot serve; give the folder named {DAEMON}")


def _alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        if not _HOST.fullmatch(host):
            raise InputError("--host", f"{host[:80]!r} is no host name or IP address; leave out any port") from None
        return x509.DNSName(host)


def _check_hosts(daemon: Path, names: list[x509.GeneralName]) -> None:
    if daemon.exists():
        extensions = _load(daemon)[0].extensions
        held = extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        if missing := [name.value for name in names if name not in held]:
            raise InputError("--host", f"{daemon} does not name {missing[0]}; delete that folder to issue it again")


def _make_authority(folder: Path) -> None:
    key = ec.generate_private_key(ec.SECP256R1())
    name = f"Masthead authority {os.urandom(4).hex()}"
    builder = _builder(name, _subject(name), key, _AUTHORITY_YEARS, {"key_cert_sign", "crl_sign"})
    certificate = builder.add_extension(x509.BasicConstraints(ca=True, path_length=0), True).sign(key, hashes.SHA256())
    _write(folder, certificate, certificate, key)


def _make_holder(folder: Path, authority_folder: Path, common_name: str, hosts: list[x509.GeneralName]) -> None:
    """Issues one certificate. Only the daemon's is valid for a server, so no client can impersonate the daemon."""
    (authority, authority_key), key = _load(authority_folder), ec.generate_private_key(ec.SECP256R1())
    builder = _builder(common_name, authority.subject, key, _HOLDER_YEARS, {"digital_signature"})
    use = ExtendedKeyUsageOID.SERVER_AUTH if hosts else ExtendedKeyUsageOID.CLIENT_AUTH
    builder = builder.add_extension(x509.BasicConstraints(ca=False, path_length=None), True)
    builder = builder.add_extension(x509.ExtendedKeyUsage([use]), False)
    builder = builder.add_extension(
        x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key()), False
    )
    if hosts:
        builder = builder.add_extension(x509.SubjectAlternativeName(hosts), False)
    _write(folder, authority, builder.sign(authority_key, hashes.SHA256()), key)


def _builder(
    common_name: str, issuer: x509.Name, key: ec.EllipticCurvePrivateKey, years: int, uses: set[str]
) -> x509.CertificateBuilder:
    not_after = max(datetime.now(timezone.utc), _EARLIEST_NOW) + timedelta(days=365.25 * years)
    builder = x509.CertificateBuilder(
        issuer, _subject(common_name), key.public_key(), x509.random_serial_number(), _NOT_BEFORE, not_after
    )
    builder = builder.add_extension(x509.KeyUsage(**{use: use in uses for use in _USES}), True)
    return builder.add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)


def _subject(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _load(folder: Path) -> tuple[x509.Certificate, ec.EllipticCurvePrivateKey]:
    files = Credentials.open(folder)
    key = serialization.load_pem_private_key(files.key.read_bytes(), None)
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise InputError(str(files.key), "`masthead certs` did not make this key")
    return x509.load_pem_x509_certificate(files.certificate.read_bytes()), key


def _write(
    folder: Path, authority: x509.Certificate, certificate: x509.Certificate, key: ec.EllipticCurvePrivateKey
) -> None:
    pem = serialization.Encoding.PEM
    with _atomic_folder(folder) as draft:
        files = Credentials.within(draft)
        files.authority.write_bytes(authority.public_bytes(pem))
        files.certificate.write_bytes(certificate.public_bytes(pem))
        files.key.touch(0o600)
        files.key.write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))


@contextmanager
def _atomic_folder(folder: Path) -> Iterator[Path]:
    folder.parent.mkdir(parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(prefix=".draft-", dir=folder.parent))
    try:
        yield draft
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
