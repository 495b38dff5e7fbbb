"""DescribeConfigs: every setting of a topic, group or broker, and where its value comes from."""

from collections.abc import Iterator
from itertools import dropwhile

from ...kraft.controller.configs import check_resource
from ...kraft.metadata.image import MetadataImage
from ...protocol.acls import Operation
from ...protocol.errors import ApiError, Error
from ...protocol.messages.describe_configs import (
    DescribeConfigsRequest,
    DescribeConfigsResource,
    DescribeConfigsResourceResult,
    DescribeConfigsResponse,
    DescribeConfigsResult,
    DescribeConfigsSynonym,
)
from ...protocol.settings.broker import BROKER_SETTINGS
from ...protocol.settings.definition import Setting, Type, show
from ...protocol.settings.group import GROUP_SETTINGS, group_synonyms
from ...protocol.settings.layers import Settings, Synonym
from ...protocol.settings.resources import ConfigResource, ResourceType, Source
from ...protocol.settings.topic import BROKER_SYNONYMS, TOPIC_SETTINGS
from ...runtime.waiting import let_others_run
from ..handler import Caller, handles
from ..identity import Identity
from .config_rights import check_config_right, config_rights

# A setting, its value, and the places where it is given one.
Described = tuple[Setting, object, list[Synonym]]


@handles(DescribeConfigsRequest, needs=None, checks=config_rights(Operation.DESCRIBE_CONFIGS))
async def describe_configs(
    request: DescribeConfigsRequest,
    caller: Caller,
    image: MetadataImage,
    settings: Settings,
    identity: Identity,
) -> DescribeConfigsResponse:
    results: dict[ConfigResource, DescribeConfigsResult] = {}
    unknown = {each.resource_type for each in request.resources}.difference(ResourceType)
    for asked in request.resources:
        resource = ConfigResource(asked.resource_type, asked.resource_name)
        result = results[resource] = DescribeConfigsResult(
            resource_type=resource.type, resource_name=resource.name, error_message="", configs=[]
        )
        try:
            if unknown:
                raise ApiError(Error.INVALID_REQUEST, f"There is no resource type {min(unknown)}.")
            check_config_right(caller, Operation.DESCRIBE_CONFIGS, resource)
            keys = set(asked.configuration_keys or ())
            result.configs = [
                _entry(request, asked, *described)
                for described in _settings_of(resource, image, settings, identity.node_id)
                if not keys or described[0].name in keys
            ]
        except ApiError as error:
            result.error_code, result.error_message = error.code, error.message
        if len(request.resources) > 1:
            await let_others_run()
    return DescribeConfigsResponse(results=list(results.values()))


def _settings_of(
    resource: ConfigResource, image: MetadataImage, settings: Settings, node_id: int
) -> Iterator[Described]:
    check_resource(image, resource)
    given = image.configs.get(resource, {})
    if resource.type == ResourceType.TOPIC:
        for name, setting in TOPIC_SETTINGS.items():
            value = settings.topic_value(name, given)
            own = {name: show(value)} if name in given else {}
            yield setting, value, settings.topic_synonyms(name, own)
    elif resource.type == ResourceType.GROUP:
        for name, setting in GROUP_SETTINGS.items():
            synonyms = group_synonyms(settings, name, given)
            yield setting, synonyms[0].text, synonyms
    elif not resource.name:  # The cluster's defaults: only those that are set.
        for name, text in given.items():
            synonyms = settings.broker_synonyms(name)
            inherited = [each for each in synonyms if each.source != Source.DYNAMIC_BROKER_CONFIG]
            yield _definition(name), text, inherited
    elif resource.name == str(node_id):
        unknown = (name for _, values in settings.layers for name in values)
        for name in dict.fromkeys([*BROKER_SETTINGS, *unknown]):
            value = settings[name] if name in BROKER_SETTINGS else None
            yield _definition(name), value, settings.broker_synonyms(name)
    else:
        raise ApiError(Error.INVALID_REQUEST, f"Ask broker {resource.name} for its own settings.")


def _definition(name: str) -> Setting:
    # A setting that we do not know may hold a secret.
    return BROKER_SETTINGS.get(name) or Setting(name, Type.PASSWORD, None, "")


def _entry(
    request: DescribeConfigsRequest,
    asked: DescribeConfigsResource,
    setting: Setting,
    value: object,
    synonyms: list[Synonym],
) -> DescribeConfigsResourceResult:
    secret = setting.type is Type.PASSWORD
    return DescribeConfigsResourceResult(
        name=setting.name,
        value=None if secret or value is None else show(value),
        read_only=asked.resource_type == ResourceType.BROKER and not setting.dynamic,
        config_source=synonyms[0].source if synonyms else Source.DEFAULT_CONFIG,
        is_sensitive=secret,
        synonyms=[
            DescribeConfigsSynonym(name=name, value=None if secret else text, source=source)
            for name, text, source in (
                _listed(setting, synonyms) if request.include_synonyms else ()
            )
        ],
        config_type=setting.type if setting.doc else 0,
        documentation=setting.doc if request.include_documentation else None,
    )


def _listed(setting: Setting, synonyms: list[Synonym]) -> list[Synonym]:
    """Kafka lists a broker setting's other spellings only behind a value for the one it means."""
    if setting.name in GROUP_SETTINGS:
        return synonyms
    own = [each for each in synonyms if each.source == Source.DYNAMIC_TOPIC_CONFIG]
    meant = setting.name, *BROKER_SYNONYMS.get(setting.name, ())[:1]
    return [*own, *dropwhile(lambda each: each.name not in meant, synonyms[len(own) :])]
