"""What is hard to show on a running broker: other hosts, large numbers, and the first moments."""

import random

import pytest

from ottla.broker.apis.table import CONTROLLER_HANDLERS
from ottla.broker.authorizer import Authorizer
from ottla.broker.handler import Caller, CloseConnection
from ottla.broker.rights import DESCRIBE_CLUSTER, READ_TOPIC, WRITE_TOPIC
from ottla.broker.router import Router
from ottla.kraft.controller.acls import delete_acls
from ottla.kraft.metadata.acls import Acls, acl_record
from ottla.protocol.acls import ANY, MATCH, AclFilter, Pattern, Permission
from ottla.protocol.errors import ApiError, Error
from ottla.protocol.messages.describe_acls import DescribeAclsRequest
from ottla.protocol.settings.layers import Settings
from ottla.protocol.settings.resources import Source
from ottla.runtime.waiting import Signal
from support.acls import allow, deny

ANN, HOST = "User:ann", "10.1.2.3"


class Clock:
    now_ms = 0

    def monotonic_ms(self):
        return self.now_ms


def holding(*entries):
    acls = Acls()
    for number, acl in enumerate(entries):
        acls.add(acl_record(number.to_bytes(16), acl))
    return acls


def authorizer_of(acls, clock=None, **settings):
    static = {name.replace("_", "."): value for name, value in settings.items()}
    judge = Authorizer(acls, Settings((Source.STATIC_BROKER_CONFIG, static)), clock or Clock())
    judge.has_caught_up = True
    return judge


@pytest.mark.parametrize(
    ("pattern", "host", "matches"),
    [
        ("10.1.2.0/24", "10.1.2.0", True),
        ("10.1.2.9/24", "10.1.2.255", True),
        ("10.1.2.0/24", "10.1.3.0", False),
        ("0.0.0.0/0", "::1", False),
        ("0:0:0:0:0:0:0:1", "::1", True),
        ("2001:db8::/32", "2001:db8:1::5", True),
        ("fe80::/10", "fe80::1%eth0", True),
        ("2001:db8::/32", "2001:db9::5", False),
        ("localhost", "127.0.0.1", False),
        ("10.1.2.3", "", False),
    ],
)
def test_a_host_is_an_address_or_a_block(pattern, host, matches):
    judge = authorizer_of(holding(allow("ann", READ_TOPIC, "t", host=pattern)))
    assert judge.allows(ANN, host, READ_TOPIC, "t") == matches


@pytest.mark.parametrize("is_open", [False, True])
def test_the_index_and_the_cache_agree_with_reading_every_acl(is_open):
    def plainly_allows(name):
        about = [acl for acl in held if acl.applies_to(name)]
        ours = {acl.permission for acl in about if acl.principal in (ANN, "User:*")}
        return ours == {Permission.ALLOW} if about else is_open

    draw, acls, held = random.Random(1), Acls(), {}
    judge = authorizer_of(acls, allow_everyone_if_no_acl_found=str(is_open))
    named = ["*", "a", "ab", "abc", "b"]
    names = [*named, *(f"{each}z" for each in named), "z"]
    for number in range(2000):
        if len(held) > draw.randrange(8):
            acls.remove(held.pop(draw.choice(list(held))))
        else:
            rule, user = draw.choice([allow, deny]), draw.choice(["ann", "bob", "*"])
            acl = rule(user, WRITE_TOPIC, draw.choice(named), prefixed=draw.random() < 0.5)
            if acl not in held:
                held[acl] = number.to_bytes(16)
                acls.add(acl_record(held[acl], acl))
        expected = [plainly_allows(name) for name in names]
        assert [judge.allows(ANN, HOST, WRITE_TOPIC, name) for name in names] == expected, held
        assert judge.allows(ANN, HOST, WRITE_TOPIC, None) == any(expected), held
        wanted = AclFilter(
            *(draw.choice([ANY, WRITE_TOPIC.resource]), draw.choice([None, *names])),
            *(draw.choice([ANY, MATCH, *Pattern]), draw.choice([None, ANN])),
        )
        found = filter(wanted.matches, acls.candidates(wanted))
        assert set(found) == set(filter(wanted.matches, held))


def test_taking_a_snapshot_drops_what_it_lacks_and_what_was_decided_by_it():
    acls, snapshot = holding(allow("ann", READ_TOPIC, "old")), Acls()
    snapshot.add(acl_record(b"n" * 16, allow("ann", READ_TOPIC, "new")))
    judge = authorizer_of(acls)
    assert [judge.allows(ANN, HOST, READ_TOPIC, each) for each in ("old", "new")] == [True, False]
    acls.take_content(snapshot)
    assert [judge.allows(ANN, HOST, READ_TOPIC, each) for each in ("old", "new")] == [False, True]


def test_until_it_has_caught_up_a_node_serves_only_super_users():
    def ask(principal, **fields):
        caller = Caller(
            principal=principal,
            host=HOST,
            listener="",
            client_id="",
            version=3,
            authorizer=judge,
            hung_up=Signal(),
            **fields,
        )
        with pytest.raises(StopIteration) as done:
            route.function(DescribeAclsRequest(**anything), caller).send(None)
        return done.value.value.error_code

    anything = dict(zip(DescribeAclsRequest.__slots__, AclFilter(), strict=True))
    judge = authorizer_of(holding(allow("ann", DESCRIBE_CLUSTER)), super_users="User:a ; User:root")
    handlers = [each for each in CONTROLLER_HANDLERS if each.request_type is DescribeAclsRequest]
    route = Router(handlers, [], judge).route(DescribeAclsRequest.KEY, 3)
    judge.has_caught_up = False
    assert ask("User:root") == Error.NONE
    assert not judge.allows(ANN, HOST, DESCRIBE_CLUSTER, "kafka-cluster")
    with pytest.raises(CloseConnection):
        ask(ANN)
    with pytest.raises(ApiError, match="NOT_CONTROLLER"):  # Which its broker retries.
        ask(ANN, is_forwarded=True)
    judge.has_caught_up = True
    assert ask(ANN) == Error.NONE


def test_denials_can_neither_flood_the_log_nor_forge_a_line(caplog):
    denials = authorizer_of(Acls(), clock := Clock()).denials
    for number in [0] * 100 + list(range(1, 100)):
        denials.note("User:a\nERROR", HOST, READ_TOPIC, f"{number}\n\x1b{'x' * 30_000}")
    assert len(set(caplog.messages)) == len(caplog.messages) == 20
    assert all(line.isprintable() and len(line) < 400 for line in caplog.messages)
    clock.now_ms += 10_000
    denials.note(ANN, HOST, READ_TOPIC, "t")
    assert caplog.messages[20:] == [
        "179 more denials were not logged",
        "'User:ann' at 10.1.2.3 is denied Read on Topic 't'",
    ]


def test_deleting_by_exact_filters_is_not_held_to_the_limit_on_searching():
    entries = [allow("ann", READ_TOPIC, f"t{number}") for number in range(2000)]
    acls = holding(*entries)
    assert len(delete_acls(acls, [AclFilter(*each) for each in entries]).records) == 2000
    refused = delete_acls(acls, [AclFilter(name=each.name) for each in entries])
    assert ({each.code for each in refused.reply}, refused.records) == ({Error.INVALID_REQUEST}, ())
