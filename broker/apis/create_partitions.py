"""CreatePartitions: any broker takes it, and the controller decides it."""

from functools import partial

from ...kraft.controller import topic_creation
from ...kraft.controller.controller import Controller
from ...protocol.messages.create_partitions import CreatePartitionsRequest, CreatePartitionsResponse
from ..forwarding import Forwarder
from ..handler import Caller, handles
from ..rights import ALTER_TOPIC


@handles(CreatePartitionsRequest, needs=None, checks=[ALTER_TOPIC])
async def create_partitions(
    request: CreatePartitionsRequest, caller: Caller, forwarder: Forwarder
) -> CreatePartitionsResponse:
    return await forwarder.forward(request, caller, [each.name for each in request.topics])


@handles(CreatePartitionsRequest, needs=None, checks=[ALTER_TOPIC])
async def create_partitions_on_controller(
    request: CreatePartitionsRequest, caller: Caller, controller: Controller
) -> CreatePartitionsResponse:
    authorize = partial(caller.check, ALTER_TOPIC)
    return await controller.decide(
        lambda at: topic_creation.create_partitions(
            at.image, request, at.settings, at.random, authorize
        )
    )
