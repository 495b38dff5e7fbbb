"""DescribeUserScramCredentials: which users can log in by SCRAM."""

from ..schema import Int8, Int16, Int32, Message, Request, message, struct


@struct
class CredentialInfo:
    mechanism: Int8
    iterations: Int32


@struct
class DescribeUserScramCredentialsResult:
    user: str
    error_code: Int16 = 0
    error_message: str | None
    credential_infos: list[CredentialInfo]


@message(key=50, versions="0", flexible="0+")
class DescribeUserScramCredentialsResponse(Message):
    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None
    results: list[DescribeUserScramCredentialsResult]


@struct
class UserName:
    name: str


@message(key=50, versions="0", flexible="0+")
class DescribeUserScramCredentialsRequest(Request[DescribeUserScramCredentialsResponse]):
    users: list[UserName] | None
