"""Envelope: the controller answers a request that a broker took from a client."""

import ipaddress
from dataclasses import replace

from ...protocol.codec import decode
from ...protocol.errors import ApiError, Error, Malformed
from ...protocol.frames import SIZE, read_request_header, skip_header_tags
from ...protocol.messages.describe_acls import DescribeAclsRequest
from ...protocol.messages.describe_cluster import DescribeClusterRequest
from ...protocol.messages.envelope import DefaultPrincipalData, EnvelopeRequest, EnvelopeResponse
from ...protocol.settings.layers import Settings
from ..handler import Caller, handles
from ..rights import CLUSTER_ACTION
from ..router import Router

_ABOUT_THIS_NODE = DescribeAclsRequest, DescribeClusterRequest


@handles(EnvelopeRequest, needs=CLUSTER_ACTION)
async def envelope(
    request: EnvelopeRequest, caller: Caller, router: Router, settings: Settings
) -> EnvelopeResponse:
    data = request.request_data
    try:
        header = read_request_header(data)
        route = router.route(header.api_key, header.version)
        # Only what a client may ask can be wrapped: never what brokers ask, envelopes included.
        handler = router.handlers[header.api_key]
        is_for_nodes = CLUSTER_ACTION in handler.needs
        if is_for_nodes or handler.is_for_anyone or handler.request_type in _ABOUT_THIS_NODE:
            raise ApiError(Error.INVALID_REQUEST)
        start = skip_header_tags(data, header.end) if route.has_header_tags else header.end
        inner = route.read(data, start, settings["ottla.request.max.entries"])
        client = replace(
            caller,
            principal=_principal(request),
            host=str(ipaddress.ip_address(request.client_host_address)),
            client_id=header.client_id,
            version=header.version,
            is_forwarded=True,
        )
        response = await route.function(inner, client, *route.services)
    except ApiError as error:
        return EnvelopeResponse(error_code=error.code)
    except ValueError:  # The request or the address does not parse.
        return EnvelopeResponse(error_code=Error.INVALID_REQUEST)
    parts = SIZE.pack(header.correlation_id), route.response_tags, *route.write(response)
    return EnvelopeResponse(response_data=b"".join(parts))


def _principal(request: EnvelopeRequest) -> str:
    data = request.request_principal or b""
    try:
        principal = decode(DefaultPrincipalData, int.from_bytes(data[:2]), data, 2)
    except Malformed:
        raise ApiError(Error.PRINCIPAL_DESERIALIZATION_FAILURE) from None
    return f"{principal.type}:{principal.name}"
