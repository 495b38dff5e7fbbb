"""Every request of both handler tables, at every version: with no login, and with each right."""

from contextlib import ExitStack

import pytest

from ottla.broker.apis.table import BROKER_HANDLERS, CONTROLLER_HANDLERS
from ottla.broker.rights import Access
from ottla.protocol.acls import Operation
from support.acls import allow, connect, create_acls, describe_acls, guard
from support.consumer_groups import Peer
from support.differential.plain import errors_in, from_plain, mapped, to_plain
from support.groups import commit, wait_for_coordinator
from support.guarded import BROKER, CONTROLLER, EXAMPLES, PREFIX, Scene
from support.requests import create_topic, new_producer_id, topic_metadata
from support.transactions import Transactor, wait_for_transactions
from support.waiting import wait_until
from support.wire import Wire

HANDLERS = {
    (listener, handler.request_type.__name__.removesuffix("Request")): handler
    for listener, table in ((BROKER, BROKER_HANDLERS), (CONTROLLER, CONTROLLER_HANDLERS))
    for handler in table
}
# What allowing an operation allows too.
IMPLIED = {
    **dict.fromkeys(
        [Operation.READ, Operation.WRITE, Operation.DELETE, Operation.ALTER], Operation.DESCRIBE
    ),
    Operation.ALTER_CONFIGS: Operation.DESCRIBE_CONFIGS,
}


def examples_of(listener, request):
    return [each for each in EXAMPLES if each.request == request and listener in each.listeners]


def short_of(example, right):
    """All that it takes but one right, of which only what that implies is left."""
    rest = [each for each in example.rights if each != right]
    if right.operation in IMPLIED:
        rest.append(Access(IMPLIED[right.operation], right.resource))
    return rest


def holder_of(rights):
    """The user who has just these rights, on all that has the prefix."""
    return "_".join(sorted({str(each).replace(" on ", "") for each in rights})) or "NoRights"


USERS = {
    holder_of(rights): rights
    for example in EXAMPLES
    for rights in ([], example.rights, *(short_of(example, each) for each in example.rights))
}
each_handler = pytest.mark.parametrize(("listener", "request_name"), HANDLERS)
each_example = pytest.mark.parametrize(
    ("listener", "example"),
    [
        pytest.param(
            listener,
            example,
            id=f"{listener}-{request}-{holder_of(example.rights)}",
            marks=[pytest.mark.ottla_only(example.ottla_only)] if example.ottla_only else [],
        )
        for listener, request in HANDLERS
        for example in examples_of(listener, request)
    ],
)


class Stage:
    """One node with the scene set, and a connection for each user and listener."""

    def __init__(self, server, undo):
        self.server, self._undo, self._wires = server, undo, {}
        self.admin = admin = undo.enter_context(connect(server))
        acls = {
            allow(user, right, PREFIX, prefixed=True) for user in USERS for right in USERS[user]
        }
        create_acls(admin, *acls)
        with connect(server, controller=True) as controller:
            wait_until(lambda: describe_acls(controller) == acls, "the controller's ACLs")
        topic = create_topic(admin, Scene(b"").topic)
        scene = self.scene = Scene(topic.id)
        wait_for_coordinator(admin, scene.group)
        wait_for_transactions(admin)
        new_producer_id(admin)
        assert not commit(admin, scene.group, topic, 1)
        member = Peer(admin, scene.consumers, "member", subscribed_topic_names=[topic.name])
        member.join()
        member.wait_for(1)
        Transactor(admin, scene.transaction, timeout_ms=600_000).start().write(topic, b"v")

    def replies(self, listener, example, rights, scene=None):
        """The reply at each version."""
        if (key := (listener, holder_of(rights))) not in self._wires:
            wire = connect(self.server, key[1], controller=listener == CONTROLLER)
            self._wires[key] = self._undo.enter_context(wire)
        request_type = HANDLERS[listener, example.request].request_type
        request = from_plain(request_type, example.fields(scene or self.scene))
        versions = [each for each in request_type.VERSIONS if each in example.versions]
        assert versions
        return {each: to_plain(self._wires[key].call(request, each), each) for each in versions}


@pytest.fixture(scope="module")
def _stage(server_type, tmp_path_factory):
    sessions = {f"group.consumer.{it}session.timeout.ms": 600_000 for it in ("", "max.")}
    with ExitStack() as undo:
        server = guard(server_type(tmp_path_factory.mktemp("guarded"), sessions), USERS)
        yield Stage(undo.enter_context(server), undo)
        assert "Traceback" not in server.log()


@pytest.fixture
def stage(_stage):
    if topic_metadata(_stage.admin, _stage.scene.doomed).error_code:
        create_topic(_stage.admin, _stage.scene.doomed)
    return _stage


def outcomes(example, replies):
    """By version: the errors in the reply, and whether it shows what the rights are for."""
    return {
        version: (set(errors_in(reply)), bool(example.shows and example.shows(reply)))
        for version, reply in replies.items()
    }


@each_handler
def test_examples_cover_every_version_and_every_declared_right(listener, request_name):
    handler, examples = HANDLERS[listener, request_name], examples_of(listener, request_name)
    assert examples, "add one to support/guarded/"
    declared = {each.noting("") for each in (*handler.needs, *handler.checks)}
    assert {right for each in examples for right in each.rights} == declared
    versions = handler.request_type.VERSIONS
    untried = {at for at in versions if not any(at in each.versions for each in examples)}
    # No node sends these, and a controller's refusal has no place in their replies.
    assert untried == ({4, 5, 6} if (listener, request_name) == (CONTROLLER, "Fetch") else set())


@each_example
def test_the_least_rights_are_enough_and_each_is_needed(stage, listener, example):
    for right in example.rights:
        found = outcomes(example, stage.replies(listener, example, short_of(example, right)))
        expected = example.denied.get(right, {right.denial}), False
        assert found == dict.fromkeys(found, expected), f"without {right}"
    found = outcomes(example, stage.replies(listener, example, example.rights))
    assert found == dict.fromkeys(found, (example.granted, example.shows is not None))


@each_example
def test_with_no_rights_the_first_is_missed_and_nothing_tells_what_exists(stage, listener, example):
    replies = stage.replies(listener, example, [])
    first = next(iter(example.rights), None)
    errors = example.denied.get(first, {first.denial}) if first else example.granted
    assert outcomes(example, replies) == dict.fromkeys(replies, (errors, False))

    unreal = Scene(stage.scene.topic_id, *(f"{name}-unreal" for name in stage.scene[1:]))
    others = stage.replies(listener, example, [], unreal)
    assert mapped(others, _plain_names) == mapped(replies, _plain_names)


def _plain_names(field, value):
    if field in ("error_message", "finalized_features_epoch"):  # Kafka's quote the whole request.
        return None
    return value.replace("-unreal", "") if isinstance(value, str) else value


@each_handler
def test_before_a_login_only_the_login_is_served(stage, listener, request_name):
    if request_name in ("ApiVersions", "SaslHandshake", "SaslAuthenticate"):
        assert HANDLERS[listener, request_name].is_for_anyone
        return
    assert not HANDLERS[listener, request_name].is_for_anyone
    fields = examples_of(listener, request_name)[0].fields(stage.scene)
    request = from_plain(HANDLERS[listener, request_name].request_type, fields)
    port = stage.server.controller_port if listener == CONTROLLER else stage.server.port
    with Wire(port) as wire, pytest.raises(ConnectionError):
        wire.call(request)
