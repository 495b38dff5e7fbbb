"""OffsetFetch: read committed offsets.

Version 2 adds asking for all topics and an error for the whole group, 7 waiting out transactions,
8 several groups in one request, 9 the epoch of a consumer group's member, and 10 names topics by
id. What a request repeats is answered once.
"""

from collections.abc import Iterable

from ...groups.coordinator import GroupCoordinator
from ...groups.offsets import NO_OFFSET, UNSTABLE, Fetched
from ...groups.records import OffsetCommitValue
from ...kraft.metadata.image import MetadataImage
from ...protocol.errors import ApiError, Error
from ...protocol.ids import ZERO_UUID, Uuid
from ...protocol.messages.offset_fetch import (
    OffsetFetchRequest,
    OffsetFetchRequestGroup,
    OffsetFetchResponse,
    OffsetFetchResponseGroup,
    OffsetFetchResponsePartition,
    OffsetFetchResponsePartitions,
    OffsetFetchResponseTopic,
    OffsetFetchResponseTopics,
)
from ..handler import Caller, handles
from ..rights import DESCRIBE_GROUP, DESCRIBE_TOPIC


@handles(OffsetFetchRequest, needs=None, checks=[DESCRIBE_GROUP, DESCRIBE_TOPIC])
async def offset_fetch(
    request: OffsetFetchRequest, caller: Caller, groups: GroupCoordinator, image: MetadataImage
) -> OffsetFetchResponse:
    if caller.version < 8:
        return await _for_one_group(request, caller, groups)
    queries: dict[str, _Query] = {}
    for asked in request.groups:
        if asked.group_id not in queries:
            queries[asked.group_id] = _Query(image, caller)
        queries[asked.group_id].add(asked)
    allowed, denied = caller.split(DESCRIBE_GROUP, queries)
    wanted = {each: queries[each].wanted for each in allowed}
    members = {each.group_id: (each.member_id, each.member_epoch) for each in request.groups}
    results = await groups.fetch_offsets(wanted, stable=request.require_stable, members=members)
    results |= dict.fromkeys(denied, ApiError(DESCRIBE_GROUP.denial))
    return OffsetFetchResponse(
        groups=[query.answer(group_id, results[group_id]) for group_id, query in queries.items()]
    )


async def _for_one_group(
    request: OffsetFetchRequest, caller: Caller, groups: GroupCoordinator
) -> OffsetFetchResponse:
    wanted: dict[str, list[int]] = {}
    for topic in request.topics or ():
        wanted.setdefault(topic.name, []).extend(topic.partition_indexes)
    fetched: Fetched | ApiError = ApiError(DESCRIBE_GROUP.denial)
    errors: dict[str, int] = {}  # By topic.
    if caller.may(DESCRIBE_GROUP, request.group_id):
        allowed, denied = caller.split(DESCRIBE_TOPIC, wanted)
        errors = dict.fromkeys(denied, DESCRIBE_TOPIC.denial)
        named = None if request.topics is None else {each: wanted[each] for each in allowed}
        found = await groups.fetch_offsets({request.group_id: named}, stable=request.require_stable)
        fetched = found[request.group_id]
    if isinstance(fetched, ApiError):
        if caller.version >= 2:
            return OffsetFetchResponse(error_code=fetched.code)
        fetched, errors = {}, dict.fromkeys(wanted, fetched.code)
    refused = {topic: dict.fromkeys(wanted[topic], NO_OFFSET) for topic in errors}
    topics = [
        OffsetFetchResponseTopic(
            name=topic,
            partitions=[
                OffsetFetchResponsePartition(
                    partition_index=index,
                    committed_offset=value.offset,
                    committed_leader_epoch=value.leader_epoch,
                    metadata=value.metadata,
                    error_code=Error.UNSTABLE_OFFSET_COMMIT
                    if value is UNSTABLE
                    else errors.get(topic, Error.NONE),
                )
                for index, value in values.items()
            ],
        )
        for topic, values in (_visible(fetched, caller) | refused).items()
    ]
    return OffsetFetchResponse(topics=topics)


def _visible(fetched: Fetched, caller: Caller) -> Fetched:
    """One who asks for all of a group's offsets is not told of the topics that it may not see."""
    return {name: each for name, each in fetched.items() if caller.holds(DESCRIBE_TOPIC, name)}


class _Query:
    """What is asked about one group, from version 8. The coordinator knows topics by name."""

    def __init__(self, image: MetadataImage, caller: Caller) -> None:
        self._image = image
        self._caller = caller
        self._by_id = caller.version >= 10
        self._everything = False
        self._named: dict[str, list[int]] = {}
        self._ids: dict[str, Uuid] = {}
        self._refused: dict[tuple[str, Uuid, Error], list[int]] = {}

    @property
    def wanted(self) -> dict[str, list[int]] | None:
        return None if self._everything else self._named

    def add(self, asked: OffsetFetchRequestGroup) -> None:
        self._everything |= asked.topics is None
        for each in asked.topics or ():
            name = self._image.topic_name(each.topic_id) if self._by_id else each.name
            if name is None or not self._caller.may(DESCRIBE_TOPIC, name):
                error = Error.UNKNOWN_TOPIC_ID if name is None else DESCRIBE_TOPIC.denial
                partitions = self._refused.setdefault((each.name, each.topic_id, error), [])
            else:
                partitions = self._named.setdefault(name, [])
                if self._by_id:
                    self._ids[name] = each.topic_id
            partitions += each.partition_indexes

    def answer(self, group_id: str, fetched: Fetched | ApiError) -> OffsetFetchResponseGroup:
        if isinstance(fetched, ApiError):
            return OffsetFetchResponseGroup(group_id=group_id, topics=[], error_code=fetched.code)
        topics = [
            OffsetFetchResponseTopics(
                name=name, topic_id=self._id(name, values.values()), partitions=_partitions(values)
            )
            for name, values in _visible(fetched, self._caller).items()
        ]
        if self._by_id:
            topics = [topic for topic in topics if topic.topic_id != ZERO_UUID]
        for (name, topic_id, error), indexes in self._refused.items():
            none = _partitions(dict.fromkeys(indexes, NO_OFFSET), error)
            topics.append(OffsetFetchResponseTopics(name=name, topic_id=topic_id, partitions=none))
        return OffsetFetchResponseGroup(group_id=group_id, topics=topics)

    def _id(self, name: str, values: Iterable[OffsetCommitValue]) -> Uuid:
        """The id when the offsets were read, if known: the name may since have changed hands."""
        if name in self._ids:
            return self._ids[name]
        stored = (value.topic_id for value in values if value.topic_id != ZERO_UUID)
        topic = self._image.topics.get(name)
        return next(stored, ZERO_UUID if topic is None else topic.id)


def _partitions(
    values: dict[int, OffsetCommitValue], error: int = Error.NONE
) -> list[OffsetFetchResponsePartitions]:
    return [
        OffsetFetchResponsePartitions(
            partition_index=index,
            committed_offset=value.offset,
            committed_leader_epoch=value.leader_epoch,
            metadata=value.metadata,
            error_code=Error.UNSTABLE_OFFSET_COMMIT if value is UNSTABLE else error,
        )
        for index, value in values.items()
    ]
