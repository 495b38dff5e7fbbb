"""CreateTopics: any broker takes it, and the controller decides it."""

from ...kraft.controller import topic_creation
from ...kraft.controller.controller import Controller
from ...protocol.messages.create_topics import CreateTopicsRequest, CreateTopicsResponse
from ..forwarding import Forwarder
from ..handler import Caller, handles
from ..rights import CREATE_ANY_TOPIC, CREATE_TOPIC, DESCRIBE_TOPIC_CONFIGS

_CHECKS = [
    CREATE_TOPIC,
    CREATE_ANY_TOPIC.noting("instead"),
    DESCRIBE_TOPIC_CONFIGS.noting("to be told its settings"),
]


@handles(CreateTopicsRequest, needs=None, checks=_CHECKS)
async def create_topics(
    request: CreateTopicsRequest, caller: Caller, forwarder: Forwarder
) -> CreateTopicsResponse:
    return await forwarder.forward(request, caller, [each.name for each in request.topics])


@handles(CreateTopicsRequest, needs=None, checks=_CHECKS)
async def create_topics_on_controller(
    request: CreateTopicsRequest, caller: Caller, controller: Controller
) -> CreateTopicsResponse:
    denied = {each.name for each in request.topics if not may_create(caller, each.name)}
    response = await controller.decide(
        lambda at: topic_creation.create_topics(at.image, request, at.settings, at.random, denied)
    )
    for result in response.topics:
        if not result.error_code and not caller.holds(DESCRIBE_TOPIC_CONFIGS, result.name):
            result.topic_config_error_code = DESCRIBE_TOPIC_CONFIGS.denial
            result.num_partitions, result.replication_factor, result.configs = -1, -1, []
    return response


def may_create(caller: Caller, topic: str) -> bool:
    return caller.holds(CREATE_ANY_TOPIC) or caller.may(CREATE_TOPIC, topic)
