"""Why a request failed, in words, and whether asking again can help."""

from ..protocol.errors import ApiError, Error, error_name
from .connection import Disconnected, LoginFailed


class Unreachable(Exception):
    """No broker has ever answered at these addresses, so the addresses are likely wrong."""


class UnknownTopic(ApiError):
    """Metadata has no such topic. The same code from a leader may only mean that it lags."""

    def __init__(self, topic: str) -> None:
        super().__init__(Error.UNKNOWN_TOPIC_OR_PARTITION, f"topic {topic!r} does not exist")


# Each says that leadership is moving, or that a broker is not ready yet.
_RETRIABLE = frozenset(
    {
        Error.UNKNOWN_TOPIC_OR_PARTITION,
        Error.LEADER_NOT_AVAILABLE,
        Error.NOT_LEADER_OR_FOLLOWER,
        Error.REQUEST_TIMED_OUT,
        Error.BROKER_NOT_AVAILABLE,
        Error.REPLICA_NOT_AVAILABLE,
        Error.NETWORK_EXCEPTION,
        Error.COORDINATOR_LOAD_IN_PROGRESS,
        Error.COORDINATOR_NOT_AVAILABLE,
        Error.NOT_COORDINATOR,
        Error.NOT_ENOUGH_REPLICAS,
        Error.NOT_ENOUGH_REPLICAS_AFTER_APPEND,
        Error.NOT_CONTROLLER,
        Error.KAFKA_STORAGE_ERROR,
        Error.FENCED_LEADER_EPOCH,
        Error.UNKNOWN_LEADER_EPOCH,
        Error.OFFSET_NOT_AVAILABLE,
        Error.UNSTABLE_OFFSET_COMMIT,
        Error.THROTTLING_QUOTA_EXCEEDED,
    }
)

# For responses that have a code and no room for a message.
_EXPLANATIONS: dict[int, str] = {
    Error.LEADER_NOT_AVAILABLE: "it has no leader",
    Error.KAFKA_STORAGE_ERROR: (
        "its log is damaged or its disk full, or its object store lacks it; "
        "the broker's log says which"
    ),
    Error.NOT_ENOUGH_REPLICAS: "fewer replicas are in sync than min.insync.replicas",
    Error.INCONSISTENT_GROUP_PROTOCOL: "its members do not use the range assignor",
    Error.INVALID_SESSION_TIMEOUT: "the broker does not allow this session timeout",
    Error.NON_EMPTY_GROUP: "it has active members; stop them first",
    Error.GROUP_ID_NOT_FOUND: "it does not exist",
}
# A broker's own message for these adds nothing to the code, or spells out the whole request.
_DENIALS: dict[int, str] = {
    Error.TOPIC_AUTHORIZATION_FAILED: "this user lacks the right to do that on the topic",
    Error.GROUP_AUTHORIZATION_FAILED: "this user lacks the right to do that on the group",
    Error.CLUSTER_AUTHORIZATION_FAILED: "this user lacks the right to do that on the cluster",
    Error.SECURITY_DISABLED: "ACLs are off; the nodes' authorizer.class.name turns them on",
}


def is_retriable(error: Exception) -> bool:
    if isinstance(error, ApiError):
        return error.code in _RETRIABLE and not isinstance(error, UnknownTopic)
    return isinstance(error, Disconnected) and not isinstance(error, LoginFailed)


def refusal(code: int, subject: str, message: str | None = None) -> ApiError | None:
    """Turn an error code into an exception that names what was refused."""
    if code == Error.NONE:
        return None
    reason, name = _DENIALS.get(code) or message or _EXPLANATIONS.get(code), error_name(code)
    if reason is None or reason == name:
        return ApiError(code, f"{subject}: {name}")
    return ApiError(code, f"{subject}: {reason.rstrip('. ')} ({name})")


def check(code: int, subject: str, message: str | None = None) -> None:
    if error := refusal(code, subject, message):
        raise error
