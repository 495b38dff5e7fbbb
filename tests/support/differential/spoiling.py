"""Makes a request odd or invalid, by changing any one field that its declaration has."""

from copy import deepcopy

from ottla.protocol.ids import ZERO_UUID
from ottla.protocol.schema import fields_of

from .story import LONG_MS, UNKNOWN_PRODUCER_ID, UNKNOWN_TOPIC_ID

# A short timeout would make the reply a matter of chance.
_NUMBERS = {
    "max_wait_ms": [-1, 1],
    "rebalance_timeout_ms": [LONG_MS + 1],
    "session_timeout_ms": [-1, 0, 1, 2**31 - 1],
    "timeout_ms": [2**31 - 1],
    "retention_time_ms": [-1, LONG_MS],
    "duration_filter": [-1, -2, 10 * LONG_MS],
    # Kafka would try to make them all.
    "count": [-1, 0, 1, 5],
    # Not the one broker.
    "broker_id": [-1, 0, 2],
}
_KEPT = {
    "AlterClientQuotas": {"validate_only"},  # Or later sequences would be throttled.
    "AlterUserScramCredentials": {"iterations"},  # Or they would find the user.
    "DescribeConfigs": {"configuration_keys"},  # None is all of a broker's, with ports and paths.
    "UpdateFeatures": {"validate_only"},  # Every later sequence stands on the features.
    "ConsumerGroupHeartbeat": {"subscribed_topic_regex"},  # Kafka matches one in its own time.
}


def spoil(story, ask):
    places = [
        (struct, field)
        for struct, field in _places(ask.cls, ask.request)
        if field.name not in _KEPT.get(ask.name, ())
    ]
    if places:
        struct, field = story.choice(places)
        struct[field.name] = _other(story, field, struct[field.name], ask.version)


def _places(cls, struct):
    for field in fields_of(cls):
        if field.name in struct:
            yield struct, field
            value = struct[field.name]
            if value is not None and not isinstance(field.type, str):
                for each in value if field.is_array else [value]:
                    yield from _places(field.type, each)


def _other(story, field, value, version):
    if version in field.nullable and value is not None and story.chance(0.3):
        return None
    if not field.is_array:
        return _other_item(story, field, value)
    if not value or story.chance(0.6):
        return []
    item = deepcopy(story.choice(value))
    return [*value, item if story.chance(0.5) else _other_item(story, field, item)]


def _other_item(story, field, value):
    if field.type == "bool":
        return not value
    if field.type == "float64":
        return story.choice([0.0, -1.0, 1.5, 1e30])
    if field.type == "uuid":
        return story.choice([ZERO_UUID, UNKNOWN_TOPIC_ID])
    if field.type == "string":
        return story.choice(["", story.prefix + "other", story.prefix + "é /", story.prefix * 50])
    if field.type in ("bytes", "records"):
        return story.choice([b"", (value or b"")[:-1], b"\xff" * 70])
    if not isinstance(field.type, str):
        return value
    if "producer_id" in field.name:  # A small number would be some producer's at one broker only.
        return story.choice([-1, UNKNOWN_PRODUCER_ID, story.choice(story.producers).id])
    if field.name == "session_id":
        return story.choice([0, -1, 7])
    limit = 1 << int(field.type.removeprefix("int")) - 1
    usual = [-2, -1, 0, 1, 2, value - 1, value + 1, limit - 1, -limit]
    return story.choice([n for n in _NUMBERS.get(field.name, usual) if -limit <= n < limit])
