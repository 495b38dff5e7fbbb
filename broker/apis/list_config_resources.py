"""ListConfigResources: the things that have settings."""

from ...kraft.metadata.image import MetadataImage
from ...protocol.errors import Error
from ...protocol.messages.list_config_resources import (
    ConfigResource,
    ListConfigResourcesRequest,
    ListConfigResourcesResponse,
)
from ...protocol.settings.resources import ResourceType
from ..handler import Caller, handles
from ..rights import DESCRIBE_CLUSTER_CONFIGS


@handles(ListConfigResourcesRequest, needs=DESCRIBE_CLUSTER_CONFIGS)
async def list_config_resources(
    request: ListConfigResourcesRequest, caller: Caller, image: MetadataImage
) -> ListConfigResourcesResponse:
    # Version 0 lists client metrics subscriptions alone, and there are none.
    kinds = set(request.resource_types or ResourceType) if caller.version else set()
    if not kinds.issubset(ResourceType):
        return ListConfigResourcesResponse(
            error_code=Error.UNSUPPORTED_VERSION, config_resources=[]
        )
    names = {
        ResourceType.BROKER: [str(each.id) for each in image.brokers.values() if not each.fenced],
        ResourceType.TOPIC: image.topics,
        ResourceType.GROUP: [name for kind, name in image.configs if kind == ResourceType.GROUP],
    }
    return ListConfigResourcesResponse(
        config_resources=[
            ConfigResource(resource_type=kind, resource_name=name)
            for kind in names
            if kind in kinds
            for name in names[kind]
        ]
    )
