"""DescribeUserScramCredentials: users' mechanisms and iterations, and never their keys."""

from collections import Counter

from ...kraft.metadata.image import MetadataImage
from ...protocol.errors import Error
from ...protocol.messages.describe_user_scram_credentials import (
    CredentialInfo,
    DescribeUserScramCredentialsRequest,
    DescribeUserScramCredentialsResponse,
    DescribeUserScramCredentialsResult,
)
from ...protocol.sasl.scram import MECHANISMS_BY_CODE
from ..handler import Caller, handles
from ..rights import DESCRIBE_CLUSTER


@handles(DescribeUserScramCredentialsRequest, needs=DESCRIBE_CLUSTER)
async def describe_user_scram_credentials(
    request: DescribeUserScramCredentialsRequest, caller: Caller, image: MetadataImage
) -> DescribeUserScramCredentialsResponse:
    stored = image.users.credentials
    asked = Counter(each.name for each in request.users or ())
    results: list[DescribeUserScramCredentialsResult] = []
    for name in asked or dict.fromkeys(name for name, _ in stored):
        infos = [
            CredentialInfo(mechanism=code, iterations=stored[name, code].iterations)
            for code in MECHANISMS_BY_CODE
            if (name, code) in stored and asked[name] < 2
        ]
        result = DescribeUserScramCredentialsResult(
            user=name, error_message="", credential_infos=infos
        )
        if asked[name] > 1:
            result.error_code = Error.DUPLICATE_RESOURCE
            result.error_message = "The request names this user twice."
        elif not infos:
            result.error_code = Error.RESOURCE_NOT_FOUND
            result.error_message = "There is no such user."
        results.append(result)
    return DescribeUserScramCredentialsResponse(error_message="", results=results)
