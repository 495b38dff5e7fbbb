"""Listing users, and setting and deleting their SCRAM passwords."""

from ..protocol.messages.alter_user_scram_credentials import (
    AlterUserScramCredentialsRequest,
    ScramCredentialDeletion,
    ScramCredentialUpsertion,
)
from ..protocol.messages.describe_user_scram_credentials import DescribeUserScramCredentialsRequest
from ..protocol.sasl.scram import MECHANISMS, MECHANISMS_BY_CODE
from .cluster import Cluster, call
from .connection import Connection
from .errors import check
from .spreading import until_spread

Users = dict[str, dict[str, int]]  # By name, the iterations of each mechanism.


async def list_users(cluster: Cluster) -> Users:
    async def attempt() -> Users:
        return await _known_to(await cluster.any_broker())

    return await cluster.retrying(attempt)


async def set_password(
    cluster: Cluster, user: str, mechanism: str, password: str, salt: bytes, iterations: int
) -> None:
    """The password itself is not sent. One request can change only one mechanism of a user."""
    upsertion = ScramCredentialUpsertion(
        name=user,
        mechanism=MECHANISMS[mechanism].code,
        iterations=iterations,
        salt=salt,
        salted_password=MECHANISMS[mechanism].salted_password(password, salt, iterations),
    )
    request = AlterUserScramCredentialsRequest(deletions=[], upsertions=[upsertion])
    await _alter(cluster, request, user, mechanism, iterations)


async def delete_password(cluster: Cluster, user: str, mechanism: str) -> None:
    deletion = ScramCredentialDeletion(name=user, mechanism=MECHANISMS[mechanism].code)
    request = AlterUserScramCredentialsRequest(deletions=[deletion], upsertions=[])
    await _alter(cluster, request, user, mechanism, None)


async def _alter(
    cluster: Cluster,
    request: AlterUserScramCredentialsRequest,
    user: str,
    mechanism: str,
    iterations: int | None,
) -> None:
    async def attempt() -> None:
        # Any broker forwards it. A new connection would fail if it is our own password.
        for result in (await call(await cluster.any_broker(), request)).results:
            check(result.error_code, f"cannot change user {user!r}", result.error_message)

    async def knows(broker: Connection) -> bool:
        return (await _known_to(broker)).get(user, {}).get(mechanism) == iterations

    await cluster.topics([])  # Which brokers there are.
    await cluster.retrying(attempt)
    await until_spread(cluster, knows)


async def _known_to(broker: Connection) -> Users:
    # Null also asks for all, but Kafka never answers that when it has to refuse.
    response = await call(broker, DescribeUserScramCredentialsRequest(users=[]))
    check(response.error_code, "cannot list users", response.error_message)
    return {
        result.user: {
            MECHANISMS_BY_CODE[each.mechanism].name: each.iterations
            for each in result.credential_infos
            if each.mechanism in MECHANISMS_BY_CODE
        }
        for result in response.results
    }
