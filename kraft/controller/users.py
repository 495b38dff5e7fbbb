"""Setting and deleting the passwords of SCRAM users."""

import logging
from collections import defaultdict
from collections.abc import Sequence

from ...protocol.errors import ApiError, Error
from ...protocol.messages.alter_user_scram_credentials import (
    AlterUserScramCredentialsRequest,
    AlterUserScramCredentialsResponse,
    AlterUserScramCredentialsResult,
    ScramCredentialDeletion,
    ScramCredentialUpsertion,
)
from ...protocol.sasl.initial_users import SETTING
from ...protocol.sasl.scram import ITERATIONS_MAX, ITERATIONS_MIN, MECHANISMS_BY_CODE
from ...runtime.state_machine import Outcome
from ..metadata.records import (
    MetadataRecord,
    RemoveUserScramCredentialRecord,
    UserScramCredentialRecord,
)
from ..metadata.users import ScramUsers, credential_record

logger = logging.getLogger(__name__)

CREDENTIALS_MAX = 100_000
FIELD_BYTES_MAX = 1024  # Of a name, and of a salt.

Change = ScramCredentialDeletion | ScramCredentialUpsertion


def first_users(
    users: ScramUsers, wanted: Sequence[UserScramCredentialRecord]
) -> Sequence[MetadataRecord]:
    """Only if there never were any, so that a restart undoes no change that was made since."""
    if not users.has_had_any:
        return wanted
    if names := {
        each.name for each in wanted if (each.name, each.mechanism) not in users.credentials
    }:
        logger.warning(
            "The cluster has had users, so %s does not add %s. `ottla user` does.",
            *(SETTING, ", ".join(map(repr, sorted(names)))),
        )
    return ()


def alter_credentials(
    users: ScramUsers, request: AlterUserScramCredentialsRequest
) -> Outcome[AlterUserScramCredentialsResponse, MetadataRecord]:
    changes: defaultdict[str, list[Change]] = defaultdict(list)
    for change in *request.deletions, *request.upsertions:
        changes[change.name].append(change)
    results: list[AlterUserScramCredentialsResult] = []
    records: list[MetadataRecord] = []
    for name, (change, *others) in changes.items():
        results.append(result := AlterUserScramCredentialsResult(user=name, error_message=None))
        try:
            record = _record(users, change, len(records))
            if others:
                raise ApiError(Error.DUPLICATE_RESOURCE, "The request changes this user twice.")
            records.append(record)
        except ApiError as error:
            result.error_code, result.error_message = error.code, error.message
    return Outcome(AlterUserScramCredentialsResponse(results=results), records)


def _record(users: ScramUsers, change: Change, pending: int) -> MetadataRecord:
    if not 0 < len(change.name.encode()) <= FIELD_BYTES_MAX:
        raise _unacceptable(f"A user's name must have from 1 to {FIELD_BYTES_MAX} bytes.")
    if (mechanism := MECHANISMS_BY_CODE.get(change.mechanism)) is None:
        raise ApiError(Error.UNSUPPORTED_SASL_MECHANISM, "The SCRAM mechanism is unknown.")
    exists = (change.name, change.mechanism) in users.credentials
    if isinstance(change, ScramCredentialDeletion):
        if not exists:
            raise ApiError(Error.RESOURCE_NOT_FOUND, f"The user has no {mechanism.name} password.")
        return RemoveUserScramCredentialRecord(name=change.name, mechanism=change.mechanism)
    if not ITERATIONS_MIN <= change.iterations <= ITERATIONS_MAX:
        raise _unacceptable(f"Iterations must be from {ITERATIONS_MIN} to {ITERATIONS_MAX}.")
    if not change.salted_password or len(change.salt) > FIELD_BYTES_MAX:
        raise _unacceptable("The salted password is empty, or the salt is too long.")
    if not exists and len(users.credentials) + pending >= CREDENTIALS_MAX:
        raise ApiError(Error.POLICY_VIOLATION, f"A cluster may have {CREDENTIALS_MAX} passwords.")
    credential = mechanism.credential(change.salted_password, change.salt, change.iterations)
    return credential_record(change.name, change.mechanism, credential)


def _unacceptable(reason: str) -> ApiError:
    return ApiError(Error.UNACCEPTABLE_CREDENTIAL, reason)
