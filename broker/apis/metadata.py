"""Metadata: the brokers, and who leads each partition. Asking for a topic may create it."""

from ...kraft.metadata.image import MetadataImage, Topic
from ...protocol.acls import Resource
from ...protocol.errors import Error
from ...protocol.ids import ZERO_UUID, Uuid
from ...protocol.messages.metadata import (
    MetadataRequest,
    MetadataResponse,
    MetadataResponseBroker,
    MetadataResponsePartition,
    MetadataResponseTopic,
)
from ...protocol.settings.layers import Settings
from ...protocol.topics import (
    CLUSTER_METADATA_TOPIC,
    GROUP_METADATA_TOPIC,
    INTERNAL_TOPICS,
    topic_name_problem,
)
from ..forwarding import Forwarder
from ..handler import Caller, handles
from ..identity import Identity
from ..rights import CREATE_ANY_TOPIC, CREATE_TOPIC, DESCRIBE_CLUSTER, DESCRIBE_TOPIC
from .create_topics import may_create
from .partition_views import view_partition


@handles(
    MetadataRequest,
    needs=None,
    checks=[
        DESCRIBE_TOPIC,
        CREATE_TOPIC.noting("to create it by asking"),
        CREATE_ANY_TOPIC.noting("instead of that"),
        DESCRIBE_CLUSTER.noting("to be told its own rights"),
    ],
)
async def metadata(
    request: MetadataRequest,
    caller: Caller,
    image: MetadataImage,
    identity: Identity,
    settings: Settings,
    forwarder: Forwarder,
) -> MetadataResponse:
    asked = request.topics
    ids = dict.fromkeys(each.topic_id for each in asked or () if each.topic_id != ZERO_UUID)
    if asked is None or (not asked and caller.version == 0):
        topics = [
            _found(topic, image, caller)
            for topic in image.topics.values()
            if caller.holds(DESCRIBE_TOPIC, topic.name)
        ]
    elif (ids and caller.version < 12) or (not ids and any(each.name is None for each in asked)):
        refused = [
            MetadataResponseTopic(
                error_code=Error.INVALID_REQUEST,
                name=each.name or "",
                topic_id=each.topic_id,
                partitions=[],
            )
            for each in asked
        ]
        return MetadataResponse(brokers=[], topics=refused)
    elif ids:
        topics = [_by_id(topic_id, image, caller) for topic_id in ids]
    else:
        creates = request.allow_auto_topic_creation and settings["auto.create.topics.enable"]
        names = [each.name or "" for each in asked]
        topics = await _by_names(names, image, caller, forwarder if creates else None)
    for topic in topics if request.include_topic_authorized_operations else ():
        if topic.name is not None and topic.error_code != DESCRIBE_TOPIC.denial:
            topic.topic_authorized_operations = caller.authorized_operations(
                Resource.TOPIC, topic.name, asked=True
            )
    return MetadataResponse(
        brokers=[
            MetadataResponseBroker(node_id=each.id, host=at.host, port=at.port, rack=each.rack)
            for each in image.brokers.values()
            if (at := image.live_endpoint(each.id, caller.listener))
        ],
        cluster_id=identity.cluster_id,
        controller_id=identity.node_id,  # It gets admin writes, which any broker can take.
        topics=topics,
        cluster_authorized_operations=caller.authorized_operations(
            Resource.CLUSTER, asked=request.include_cluster_authorized_operations
        ),
    )


async def _by_names(
    names: list[str], image: MetadataImage, caller: Caller, creator: Forwarder | None
) -> list[MetadataResponseTopic]:
    names, hidden = caller.split(DESCRIBE_TOPIC, names)
    denied: set[str] = set()
    if creator is not None and (absent := [each for each in names if each not in image.topics]):
        denied = {each for each in absent if not may_create(caller, each)}
        if wanted := [each for each in absent if each not in denied and _can_be_created(each)]:
            # Kafka answers "unknown" while it creates. Waiting saves a retry that some never make.
            await creator.auto_create(wanted, caller)
    topics = [_by_name(each, image, caller) for each in names if each not in denied]
    for name in *sorted(denied), *hidden:
        topics.append(
            MetadataResponseTopic(error_code=DESCRIBE_TOPIC.denial, name=name, partitions=[])
        )
    return topics


def _can_be_created(name: str) -> bool:
    # An internal topic made with a user topic's defaults would be wrong for ever.
    unused = name in INTERNAL_TOPICS and name != GROUP_METADATA_TOPIC
    return not unused and name != CLUSTER_METADATA_TOPIC and topic_name_problem(name) is None


def _by_name(name: str, image: MetadataImage, caller: Caller) -> MetadataResponseTopic:
    if name in image.topics:
        return _found(image.topics[name], image, caller)
    if topic_name_problem(name):
        return _missing(name, ZERO_UUID, Error.INVALID_TOPIC_EXCEPTION)
    return _missing(name, ZERO_UUID, Error.UNKNOWN_TOPIC_OR_PARTITION)


def _by_id(topic_id: Uuid, image: MetadataImage, caller: Caller) -> MetadataResponseTopic:
    if (topic := image.topics_by_id.get(topic_id)) is None:
        return _missing(None, topic_id, Error.UNKNOWN_TOPIC_ID)
    if not caller.may(DESCRIBE_TOPIC, topic.name):
        return _missing(None, topic_id, DESCRIBE_TOPIC.denial)
    return _found(topic, image, caller)


def _missing(name: str | None, topic_id: Uuid, error: int) -> MetadataResponseTopic:
    return MetadataResponseTopic(
        error_code=error,
        name=name,
        topic_id=topic_id,
        is_internal=name in INTERNAL_TOPICS,
        partitions=[],
    )


def _found(topic: Topic, image: MetadataImage, caller: Caller) -> MetadataResponseTopic:
    return MetadataResponseTopic(
        name=topic.name,
        topic_id=topic.id,
        is_internal=topic.name in INTERNAL_TOPICS,
        partitions=[
            view_partition(MetadataResponsePartition, index, partition, image, caller.listener)
            for index, partition in topic.partitions.items()
        ],
    )
