"""Deleting topics."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from ...protocol.errors import ApiError, Error
from ...protocol.ids import ZERO_UUID, Uuid
from ...protocol.messages.delete_topics import (
    DeletableTopicResult,
    DeleteTopicsRequest,
    DeleteTopicsResponse,
)
from ...protocol.settings.layers import Settings
from ...runtime.state_machine import Outcome
from ..metadata.image import MetadataImage, Topic
from ..metadata.records import MetadataRecord, RemoveTopicRecord


class Rights(NamedTuple):
    may_describe: Callable[[str], bool]
    may_delete: Callable[[str], bool]


def delete_topics(
    image: MetadataImage,
    request: DeleteTopicsRequest,
    settings: Settings,
    version: int,
    rights: Rights,
) -> Outcome[DeleteTopicsResponse, MetadataRecord]:
    counts: Counter[tuple[str | None, Uuid]] = Counter()
    counts.update((name, ZERO_UUID) for name in request.topic_names)
    counts.update((topic.name, topic.topic_id) for topic in request.topics)
    results: list[DeletableTopicResult] = []
    records: list[MetadataRecord] = []
    for name, topic_id in counts:
        result = DeletableTopicResult(name=name, topic_id=topic_id)
        results.append(result)
        try:
            if not settings["delete.topic.enable"]:
                code = Error.TOPIC_DELETION_DISABLED if version >= 3 else Error.INVALID_REQUEST
                raise ApiError(code, "delete.topic.enable is false.")
            if counts[name, topic_id] > 1:
                raise ApiError(Error.INVALID_REQUEST, "The request names this topic twice.")
            topic = _find(image, name, topic_id, rights)
            if not rights.may_delete(topic.name):
                result.name = topic.name if rights.may_describe(topic.name) else None
                raise ApiError(Error.TOPIC_AUTHORIZATION_FAILED)
            result.name, result.topic_id = topic.name, topic.id
            if (topic.name, ZERO_UUID) in counts and (None, topic.id) in counts:
                if name is not None:
                    results.pop()  # The entry with the id answers for both.
                raise ApiError(Error.INVALID_REQUEST, "The request has its name and its id.")
            records.append(RemoveTopicRecord(topic_id=topic.id))
        except ApiError as error:
            result.error_code, result.error_message = error.code, error.message
    return Outcome(DeleteTopicsResponse(responses=results), records)


def _find(image: MetadataImage, name: str | None, topic_id: Uuid, rights: Rights) -> Topic:
    if (name is None) == (topic_id == ZERO_UUID):
        raise ApiError(Error.INVALID_REQUEST, "Give a topic's name or its id, and not both.")
    if name is None:
        if topic_id not in image.topics_by_id:
            raise ApiError(Error.UNKNOWN_TOPIC_ID, "No topic has this id.")
        return image.topics_by_id[topic_id]
    if not rights.may_describe(name):
        raise ApiError(Error.TOPIC_AUTHORIZATION_FAILED)
    if name not in image.topics:
        raise ApiError(Error.UNKNOWN_TOPIC_OR_PARTITION, f"There is no topic '{name}'.")
    return image.topics[name]
