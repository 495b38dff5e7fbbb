"""The part of the image that says who can log in by SCRAM."""

from collections.abc import Iterator

from ...protocol.sasl.scram import Credential
from .records import RemoveUserScramCredentialRecord, UserScramCredentialRecord


class ScramUsers:
    def __init__(self) -> None:
        self.credentials: dict[tuple[str, int], Credential] = {}  # By name and mechanism's code.
        self.has_had_any = False

    def take_content(self, other: "ScramUsers") -> None:
        self.credentials = dict(other.credentials)
        self.has_had_any = other.has_had_any

    def replay(self, record: UserScramCredentialRecord | RemoveUserScramCredentialRecord) -> None:
        self.has_had_any = True
        if isinstance(record, RemoveUserScramCredentialRecord):
            self.credentials.pop((record.name, record.mechanism), None)
        else:
            self.credentials[record.name, record.mechanism] = Credential(
                record.salt, record.iterations, record.stored_key, record.server_key
            )

    def records(self) -> Iterator[UserScramCredentialRecord | RemoveUserScramCredentialRecord]:
        if self.has_had_any and not self.credentials:  # So that a snapshot remembers that too.
            yield RemoveUserScramCredentialRecord(name="", mechanism=0)
        for key, each in self.credentials.items():
            yield credential_record(*key, each)


def credential_record(
    name: str, mechanism: int, credential: Credential
) -> UserScramCredentialRecord:
    return UserScramCredentialRecord(
        name=name,
        mechanism=mechanism,
        salt=credential.salt,
        stored_key=credential.stored_key,
        server_key=credential.server_key,
        iterations=credential.iterations,
    )
