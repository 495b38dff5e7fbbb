"""SCRAM (RFC 5802): each side proves that it knows the password, and neither sends it.

    client: n,,n=USER,r=NONCE
    server: r=NONCE+MORE,s=SALT,i=ITERATIONS
    client: c=biws,r=NONCE+MORE,p=PROOF
    server: v=SIGNATURE

The server stores two keys derived from the password, and so needs no slow derivation to log a
client in. As in Kafka, names and passwords are plain UTF-8, with no SASLprep.
"""

import hashlib
import hmac
import re
from base64 import b64decode, b64encode
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from .exchange import SaslFailed, text_of

ITERATIONS_MIN, ITERATIONS_MAX = 4096, 16_384
SALT_BYTES = 24
# The first is kept, several times over, for a client that has proved nothing yet.
MESSAGE_BYTES_MAX = 2048

_NAME = r"(?:[^\0,=]|=2C|=3D)+"
_NONCE = r"[\x21-\x2b\x2d-\x7e]+"
_BASE64 = r"(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?"
_EXTENSIONS = r"(?:,[A-Za-z]+=[^\0,]*)*"
_CLIENT_FIRST = re.compile(rf"(n,(?:a=({_NAME}))?,)(n=({_NAME}),r=({_NONCE})({_EXTENSIONS}))")
_SERVER_FIRST = re.compile(rf"r=({_NONCE}),s=({_BASE64}),i=([0-9]{{1,9}}){_EXTENSIONS}")
_CLIENT_FINAL = re.compile(rf"(c=({_BASE64}),r=({_NONCE}){_EXTENSIONS}),p=({_BASE64})")
_SERVER_FINAL = re.compile(rf"v=({_BASE64}){_EXTENSIONS}")


@dataclass(frozen=True, slots=True, repr=False)
class Credential:
    salt: bytes
    iterations: int
    stored_key: bytes
    server_key: bytes


class Mechanism(NamedTuple):
    name: str
    code: int  # In requests and records.
    digest: str

    def salted_password(self, password: str, salt: bytes, iterations: int) -> bytes:
        """Slow by design, so keep it off the loop."""
        return hashlib.pbkdf2_hmac(self.digest, password.encode(), salt, iterations)

    def credential(self, salted_password: bytes, salt: bytes, iterations: int) -> Credential:
        stored_key = self.hash(self.sign(salted_password, "Client Key"))
        return Credential(salt, iterations, stored_key, self.sign(salted_password, "Server Key"))

    def sign(self, key: bytes, text: str) -> bytes:
        return hmac.digest(key, text.encode(), self.digest)

    def hash(self, data: bytes) -> bytes:
        return hashlib.new(self.digest, data).digest()


MECHANISMS = {
    each.name: each
    for each in (Mechanism("SCRAM-SHA-256", 1, "sha256"), Mechanism("SCRAM-SHA-512", 2, "sha512"))
}
MECHANISMS_BY_CODE = {each.code: each for each in MECHANISMS.values()}


class ScramServer:
    def __init__(
        self, mechanism: Mechanism, find: Callable[[str], Credential | None], nonce: str
    ) -> None:
        self.user: str | None = None
        self._mechanism = mechanism
        self._find = find
        self._nonce = nonce
        self._credential: Credential | None = None
        self._claimed = self._header = self._client_nonce = self._transcript = ""

    def answer(self, token: bytes) -> bytes:
        if len(token) > MESSAGE_BYTES_MAX:
            raise SaslFailed(f"the message is longer than {MESSAGE_BYTES_MAX} bytes")
        if self._credential is None:
            return self._challenge(text_of(token)).encode()
        return self._verify(text_of(token), self._credential).encode()

    def _challenge(self, message: str) -> str:
        self._header, acting_as, bare, name, self._client_nonce, extensions = _parts(
            _CLIENT_FIRST, message
        )
        if acting_as not in (None, name):
            raise SaslFailed("one user cannot act as another")
        if ",tokenauth=true" in extensions.lower():
            raise SaslFailed("delegation tokens are not supported")
        self._claimed = name.replace("=2C", ",").replace("=3D", "=")
        if (credential := self._find(self._claimed)) is None:
            raise SaslFailed("the user name or password is wrong")
        self._credential, self._nonce = credential, self._client_nonce + self._nonce
        challenge = f"r={self._nonce},s={_base64(credential.salt)},i={credential.iterations}"
        self._transcript = f"{bare},{challenge}"
        return challenge

    def _verify(self, message: str, credential: Credential) -> str:
        unproved, binding, nonce, proof = _parts(_CLIENT_FINAL, message)
        # librdkafka before 2.6.1 puts its own nonce in front a second time.
        if nonce not in (self._nonce, self._client_nonce + self._nonce):
            raise SaslFailed("the nonce is not the one that was issued")
        if b64decode(binding) != self._header.encode():
            raise SaslFailed("the channel binding differs from the first message")
        mechanism, transcript = self._mechanism, f"{self._transcript},{unproved}"
        client_key = _xor(b64decode(proof), mechanism.sign(credential.stored_key, transcript))
        is_proved = hmac.compare_digest(mechanism.hash(client_key), credential.stored_key)
        # The password may have been changed since the challenge.
        if not is_proved or self._find(self._claimed) != credential:
            raise SaslFailed("the user name or password is wrong")
        self.user = self._claimed
        return f"v={_base64(mechanism.sign(credential.server_key, transcript))}"


class ScramClient:
    def __init__(self, mechanism: Mechanism, user: str, nonce: str) -> None:
        self._mechanism = mechanism
        self._nonce = nonce
        self._transcript = f"n={user.replace('=', '=3D').replace(',', '=2C')},r={nonce}"
        self._server_signature = b""

    def first(self) -> bytes:
        return f"n,,{self._transcript}".encode()

    def read_challenge(self, token: bytes) -> tuple[bytes, int]:
        """Return the salt and the iterations to derive the salted password with."""
        nonce, salt, iterations = _parts(_SERVER_FIRST, text_of(token))
        if not nonce.startswith(self._nonce):
            raise SaslFailed("the nonce is not the one that was sent")
        # Too few would make the proof cheap to crack, and too many would tie us up.
        if not ITERATIONS_MIN <= int(iterations) <= 64 * ITERATIONS_MAX:
            raise SaslFailed(f"{iterations} iterations are out of bounds")
        self._nonce = nonce
        self._transcript += f",{text_of(token)}"
        return b64decode(salt), int(iterations)

    def prove(self, salted_password: bytes) -> bytes:
        mechanism, unproved = self._mechanism, f"c=biws,r={self._nonce}"
        transcript = f"{self._transcript},{unproved}"
        client_key = mechanism.sign(salted_password, "Client Key")
        proof = _xor(client_key, mechanism.sign(mechanism.hash(client_key), transcript))
        server_key = mechanism.sign(salted_password, "Server Key")
        self._server_signature = mechanism.sign(server_key, transcript)
        return f"{unproved},p={_base64(proof)}".encode()

    def check_server(self, token: bytes) -> None:
        (signature,) = _parts(_SERVER_FINAL, text_of(token))
        if not hmac.compare_digest(b64decode(signature), self._server_signature):
            raise SaslFailed("the server does not know the password")


def _parts(pattern: re.Pattern[str], message: str) -> tuple[str, ...]:
    if not (match := pattern.fullmatch(message)):
        raise SaslFailed("the message does not follow SCRAM")
    return match.groups()


def _xor(one: bytes, other: bytes) -> bytes:
    if len(one) != len(other):
        raise SaslFailed("the proof has the wrong length")
    return (int.from_bytes(one) ^ int.from_bytes(other)).to_bytes(len(one))


def _base64(data: bytes) -> str:
    return b64encode(data).decode()
