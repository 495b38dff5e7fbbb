"""AlterUserScramCredentials: set or delete users' passwords. The client derives the keys."""

from ..schema import Int8, Int16, Int32, Message, Request, message, struct


@struct
class AlterUserScramCredentialsResult:
    user: str
    error_code: Int16 = 0
    error_message: str | None


@message(key=51, versions="0", flexible="0+")
class AlterUserScramCredentialsResponse(Message):
    throttle_time_ms: Int32 = 0
    results: list[AlterUserScramCredentialsResult]


@struct
class ScramCredentialDeletion:
    name: str
    mechanism: Int8


@struct
class ScramCredentialUpsertion:
    name: str
    mechanism: Int8
    iterations: Int32
    salt: bytes
    salted_password: bytes


@message(key=51, versions="0", flexible="0+")
class AlterUserScramCredentialsRequest(Request[AlterUserScramCredentialsResponse]):
    deletions: list[ScramCredentialDeletion]
    upsertions: list[ScramCredentialUpsertion]
