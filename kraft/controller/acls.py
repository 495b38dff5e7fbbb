"""Creating and deleting ACLs. One request's records take effect together or not at all."""

from collections.abc import Sequence

from ...protocol.acls import (
    CLUSTER_NAME,
    Acl,
    AclFilter,
    Operation,
    Pattern,
    Permission,
    Resource,
    network_of,
)
from ...protocol.errors import ApiError, Error
from ...protocol.ids import new_uuid
from ...runtime.state_machine import Outcome
from ..metadata.acls import Acls, acl_record
from ..metadata.records import MetadataRecord, RemoveAccessControlEntryRecord
from .moment import Moment

_ACLS_PER_REQUEST_MAX = 10_000
_ACL_BYTES_MAX = 2048  # Its name, principal and host together.
_BYTES_PER_REQUEST_MAX = 4 << 20
# The controller serves nobody while it compares ACLs with filters.
_COMPARISONS_MAX = 1_000_000

UNKNOWN_FILTER = "The filter has an unknown kind of resource, pattern, operation or permission."


def create_acls(
    at: Moment, wanted: Sequence[Acl]
) -> Outcome[Sequence[ApiError | None], MetadataRecord]:
    """One that exists already counts as created."""
    results: list[ApiError | None] = []
    new: dict[Acl, None] = {}
    held, most = at.image.acls.ids, at.settings["ottla.acls.max"]
    for acl in wanted:
        if problem := _problem(acl):
            results.append(ApiError(Error.INVALID_REQUEST, problem))
            continue
        results.append(None)
        if acl not in held:
            new[acl] = None
    # Never a part: a batch that allows much and denies some must not lose its denials to a limit.
    if len(new) > _ACLS_PER_REQUEST_MAX or sum(map(_size_bytes, new)) > _BYTES_PER_REQUEST_MAX:
        limit = f"One request may create at most {_ACLS_PER_REQUEST_MAX} ACLs, or 4 MiB of them."
    elif new and len(held) + len(new) > most:
        limit = f"ottla.acls.max leaves room for {max(most - len(held), 0)} more ACLs."
    else:
        return Outcome(results, [acl_record(new_uuid(at.random.randbytes), acl) for acl in new])
    return Outcome([ApiError(Error.POLICY_VIOLATION, limit)] * len(wanted), ())


def delete_acls(
    acls: Acls, filters: Sequence[AclFilter]
) -> Outcome[Sequence[list[Acl] | ApiError], MetadataRecord]:
    """Each filter is told all that it matches, though another may match the same."""
    results: list[list[Acl] | ApiError] = []
    matched: list[Acl] = []
    comparisons_left = _COMPARISONS_MAX + len(acls.ids)
    for wanted in filters:
        if not wanted.is_valid:
            results.append(ApiError(Error.INVALID_REQUEST, UNKNOWN_FILTER))
            continue
        candidates = acls.candidates(wanted)
        results.append(found := list(filter(wanted.matches, candidates)))
        matched += found
        comparisons_left -= len(candidates)
        if len(matched) > _ACLS_PER_REQUEST_MAX:
            limit = f"One request may delete at most {_ACLS_PER_REQUEST_MAX} ACLs."
        elif comparisons_left < 0:
            limit = "The request has too many filters that name no resource."
        else:
            continue
        return Outcome([ApiError(Error.INVALID_REQUEST, limit)] * len(filters), ())
    records = [RemoveAccessControlEntryRecord(id=acls.ids[acl]) for acl in dict.fromkeys(matched)]
    return Outcome(results, records)


def _size_bytes(acl: Acl) -> int:
    return len(f"{acl.name}{acl.principal}{acl.host}".encode())


def _problem(acl: Acl) -> str | None:
    codes = (
        ("kind of resource", acl.resource, Resource),
        ("kind of pattern", acl.pattern, Pattern),
        ("operation", acl.operation, Operation),
        ("permission", acl.permission, Permission),
    )
    for title, code, known in codes:
        if code not in known.__members__.values():
            return f"An ACL cannot have {code} as its {title}."
    if _size_bytes(acl) > _ACL_BYTES_MAX:
        return f"An ACL's name, principal and host may take {_ACL_BYTES_MAX} bytes in all."
    if acl.resource == Resource.CLUSTER and acl.name != CLUSTER_NAME:
        return f"The cluster's name in an ACL is {CLUSTER_NAME}."
    if not acl.name or not acl.host:
        return "An ACL needs a resource's name and a host. Either may be *."
    if ":" not in acl.principal:
        return f"{acl.principal!r} is not a principal, such as User:ann."
    if "/" in acl.host and network_of(acl.host) is None:
        return f"{acl.host!r} is not a CIDR block, such as 10.0.0.0/8."
    return None
