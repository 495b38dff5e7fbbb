"""AlterUserScramCredentials: any broker takes it, and the controller decides it."""

from ...kraft.controller.controller import Controller
from ...kraft.controller.users import alter_credentials
from ...protocol.errors import ApiError
from ...protocol.messages.alter_user_scram_credentials import (
    AlterUserScramCredentialsRequest,
    AlterUserScramCredentialsResponse,
    AlterUserScramCredentialsResult,
)
from ..forwarding import Forwarder
from ..handler import Caller, handles
from ..rights import ALTER_CLUSTER


def _refused(
    request: AlterUserScramCredentialsRequest, error: ApiError
) -> AlterUserScramCredentialsResponse:
    results = [
        AlterUserScramCredentialsResult(
            user=name, error_code=error.code, error_message=error.message
        )
        for name in sorted({each.name for each in (*request.deletions, *request.upsertions)})
    ]
    return AlterUserScramCredentialsResponse(results=results)


@handles(AlterUserScramCredentialsRequest, needs=ALTER_CLUSTER, refusal=_refused)
async def alter_user_scram_credentials(
    request: AlterUserScramCredentialsRequest, caller: Caller, forwarder: Forwarder
) -> AlterUserScramCredentialsResponse:
    return await forwarder.forward(request, caller)


@handles(AlterUserScramCredentialsRequest, needs=ALTER_CLUSTER, refusal=_refused)
async def alter_user_scram_credentials_on_controller(
    request: AlterUserScramCredentialsRequest, caller: Caller, controller: Controller
) -> AlterUserScramCredentialsResponse:
    return await controller.decide(lambda at: alter_credentials(at.image.users, request))
