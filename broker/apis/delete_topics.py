"""DeleteTopics: any broker takes it, and the controller decides it."""

from ...kraft.controller import topic_deletion
from ...kraft.controller.controller import Controller
from ...protocol.messages.delete_topics import DeleteTopicsRequest, DeleteTopicsResponse
from ..forwarding import Forwarder
from ..handler import Caller, handles
from ..rights import DELETE_ANY_TOPIC, DELETE_TOPIC, DESCRIBE_TOPIC

_CHECKS = [
    DELETE_TOPIC,
    DELETE_ANY_TOPIC.noting("instead"),
    DESCRIBE_TOPIC.noting("to learn why it fails"),
]


@handles(DeleteTopicsRequest, needs=None, checks=_CHECKS)
async def delete_topics(
    request: DeleteTopicsRequest, caller: Caller, forwarder: Forwarder
) -> DeleteTopicsResponse:
    return await forwarder.forward(request, caller)


@handles(DeleteTopicsRequest, needs=None, checks=_CHECKS)
async def delete_topics_on_controller(
    request: DeleteTopicsRequest, caller: Caller, controller: Controller
) -> DeleteTopicsResponse:
    deletes_any = caller.holds(DELETE_ANY_TOPIC)
    rights = topic_deletion.Rights(
        may_describe=lambda name: deletes_any or caller.may(DESCRIBE_TOPIC, name),
        may_delete=lambda name: deletes_any or caller.may(DELETE_TOPIC, name),
    )
    return await controller.decide(
        lambda at: topic_deletion.delete_topics(
            at.image, request, at.settings, caller.version, rights
        )
    )
