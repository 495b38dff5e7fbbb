"""Keys and certificates in PEM, and the TLS contexts that are made from them."""

import base64
import codecs
import os
import re
import shlex
import ssl
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from ssl import VerifyMode

__all__ = ["Certificates", "Pem", "TlsSettings", "Unusable", "VerifyMode"]

_FILE_BYTES_MAX = 4 << 20
_BLOCK = re.compile(r"-----BEGIN ([A-Z0-9 ]+)-----(.*?)-----END \1-----", re.DOTALL)
_HEADER = re.compile(r"(?:Proc-Type|DEK-Info): \S+")
_JAVA_STORES = (b"\xfe\xed\xfe\xed", b"\xce\xce\xce\xce")
_VERSIONS = {"TLSv1.2": ssl.TLSVersion.TLSv1_2, "TLSv1.3": ssl.TLSVersion.TLSv1_3}


class Unusable(ValueError):
    """The message names the setting and what is wrong, and holds nothing secret."""


@dataclass(frozen=True)
class Pem:
    """A setting's value: the path of a file, or the text itself."""

    setting: str
    value: str = field(repr=False)
    is_path: bool

    def __str__(self) -> str:
        return f"{self.setting} ({self.value})" if self.is_path else self.setting

    def read(self) -> bytes:
        if not self.is_path:
            return self.value.encode()
        if "-----BEGIN" in self.value:
            raise Unusable(f"{self.setting} takes the path of a file, and not its content")
        try:
            with Path(self.value).expanduser().open("rb") as file:
                return file.read(_FILE_BYTES_MAX)
        except (OSError, RuntimeError, ValueError) as error:
            raise Unusable(f"cannot read {self}: {getattr(error, 'strerror', error)}") from None

    def certificates(self) -> str:
        """Only those, in plain PEM. Raises `Unusable` if it has none."""
        return _blocks(self, {self: self.read()}, "CERTIFICATE", "-nokeys")


@dataclass(frozen=True, kw_only=True)
class TlsSettings:
    chain: Pem | None = None
    key: Pem | None = None
    key_password: str = field(default="", repr=False)
    trusted: Pem | None = None  # None trusts the authorities that the system does.
    protocols: tuple[str, ...] = tuple(_VERSIONS)
    is_server: bool = False
    verify: VerifyMode = VerifyMode.CERT_REQUIRED
    checks_host_name: bool = False


Check = Callable[[Pem, bytes], None]  # Is given our own certificate, in DER. Raises `Unusable`.


class Certificates:
    """The context for new connections. Those that are open keep the one that they began with."""

    def __init__(self, settings: TlsSettings) -> None:
        """Raises `Unusable`."""
        self.settings = settings
        self._content = self._read()
        self.context = _context(settings, self._content)

    def reload(self, check: Check) -> bool:
        """Take up files that have changed, or raise `Unusable` and go on as before. It blocks."""
        if (content := self._read()) == self._content:
            return False
        context = _context(self.settings, content)
        if (chain := self.settings.chain) and content[chain] != self._content[chain]:
            check(chain, _first_certificate(chain, content))
        self.context, self._content = context, content
        return True

    def inspect(self, check: Check) -> None:
        if chain := self.settings.chain:
            check(chain, _first_certificate(chain, self._content))

    def _read(self) -> dict[Pem, bytes]:
        sources = self.settings.chain, self.settings.key, self.settings.trusted
        return {each: each.read() for each in dict.fromkeys(sources) if each is not None}


def _context(settings: TlsSettings, content: dict[Pem, bytes]) -> ssl.SSLContext:
    if not (versions := [_VERSIONS[each] for each in settings.protocols if each in _VERSIONS]):
        raise Unusable(f"ssl.enabled.protocols must include {' or '.join(_VERSIONS)}")
    context = ssl.SSLContext(
        ssl.PROTOCOL_TLS_SERVER if settings.is_server else ssl.PROTOCOL_TLS_CLIENT
    )
    context.minimum_version, context.maximum_version = min(versions), max(versions)
    context.check_hostname = settings.checks_host_name
    context.verify_mode = settings.verify
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # As Java: it need not be a root.
    # A resumed session would skip the check of a certificate that has since expired.
    context.options |= ssl.OP_NO_RENEGOTIATION | ssl.OP_NO_TICKET
    if settings.is_server:
        context.num_tickets = 0
    if (trusted := settings.trusted) is not None:
        try:
            context.load_verify_locations(
                cadata=_blocks(trusted, content, "CERTIFICATE", "-nokeys")
            )
        except ssl.SSLError:
            raise Unusable(f"{trusted} holds a damaged certificate") from None
    elif settings.verify != VerifyMode.CERT_NONE:
        context.set_default_verify_paths()
    if settings.chain is not None and settings.key is not None:
        key = _blocks(settings.key, content, "PRIVATE KEY", "-nodes")
        chain = _blocks(settings.chain, content, "CERTIFICATE", "-nodes")
        try:
            with _as_file(chain) as chain_path, _as_file(key) as key_path:
                # Without a callback, OpenSSL would ask for the password at the terminal.
                context.load_cert_chain(chain_path, key_path, lambda: settings.key_password)
        except (OSError, ValueError) as error:
            raise Unusable(_why_not(settings, error, "ENCRYPTED" in key)) from None
    return context


def _first_certificate(chain: Pem, content: dict[Pem, bytes]) -> bytes:
    return base64.b64decode(_BLOCK.findall(_blocks(chain, content, "CERTIFICATE", "-nodes"))[0][1])


def _why_not(settings: TlsSettings, error: Exception, is_encrypted: bool) -> str:
    reason = getattr(error, "reason", None)
    if reason in ("KEY_VALUES_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
        return f"the key in {settings.key} is not that of the first certificate in {settings.chain}"
    if is_encrypted and not reason:
        state = "wrong" if settings.key_password else "not set"
        return f"the key in {settings.key} is encrypted, and ssl.key.password is {state}"
    cause = reason.replace("_", " ").lower() if reason else "it or its certificate is damaged"
    return f"cannot use the key in {settings.key}: {cause}"


def _blocks(source: Pem, content: dict[Pem, bytes], kind: str, conversion: str) -> str:
    """The blocks of one kind, laid out afresh: a properties file loses their line ends."""
    data = content[source]
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    blocks = []
    for label, body in _BLOCK.findall(data.decode("utf-16" if is_utf16 else "utf-8", "replace")):
        if label.endswith(kind):
            headers = _HEADER.findall(body)
            encoded = re.sub(r"\\[nr]|[^A-Za-z0-9+/=]", "", _HEADER.sub("", body))
            lines = [*headers, *[""] * bool(headers), *re.findall(".{1,64}", encoded)]
            blocks += f"-----BEGIN {label}-----", *lines, f"-----END {label}-----"
    if not blocks:
        advice = _conversion(source, data, conversion) if source.is_path else None
        raise Unusable(f"{source} {advice or f'holds no {kind.lower()} in PEM'}")
    return "\n".join(blocks) + "\n"


def _conversion(source: Pem, data: bytes, option: str) -> str | None:
    path = Path(source.value).expanduser().absolute()
    given, p12, pem = (
        shlex.quote(str(each)) for each in (path, f"{path}.p12", path.with_name(f"{path.name}.pem"))
    )
    if data.startswith(_JAVA_STORES):
        kind = "a JKS keystore"
        command = (
            f"keytool -importkeystore -srckeystore {given} -destkeystore {p12} "
            f"-deststoretype PKCS12 && openssl pkcs12 -in {p12} {option} -out {pem}"
        )
    elif re.match(rb"\x30(\x80|\x81.|\x82..|\x83...|.)\x02\x01\x03", data, re.DOTALL):
        kind, command = "a PKCS12 keystore", f"openssl pkcs12 -in {given} {option} -out {pem}"
    elif re.match(rb"\x30\x82..\x30", data, re.DOTALL):
        kind, command = "a DER certificate", f"openssl x509 -inform DER -in {given} -out {pem}"
    else:
        return None
    return f"is {kind}, and Ottla reads only PEM. Convert it with: {command}"


@contextmanager
def _as_file(text: str) -> Iterator[str]:
    """OpenSSL loads a key only from a path. This file has no name that another could open."""
    in_memory = getattr(os, "memfd_create", None)
    with open(in_memory("pem"), "w+b") if in_memory else tempfile.TemporaryFile() as file:
        file.write(text.encode())
        file.seek(0)
        yield f"/dev/fd/{file.fileno()}"
