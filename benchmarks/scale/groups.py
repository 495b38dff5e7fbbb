"""Many groups, and many members in one, by both protocols. Each member has a connection."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from ...tests.support.consumer_groups import Peer, indexes
from ...tests.support.groups import (
    Member,
    listed,
    stabilize,
    subscription,
    wait_for_coordinator,
)
from ...tests.support.requests import Topic, create_topic
from ...tests.support.servers import Server
from ...tests.support.transactions import fetch_offset
from ...tests.support.wire import Wire
from ..brokers import SETTINGS, Contender, resident_mib
from .checks import PATIENCE_SECONDS, eventually, expect, succeed
from .figures import Figures
from .processes import allow_connections, start_again
from .watching import bystander, idle_percent, timed, typical_ms

GROUPS = 1000
MEMBERS = 500

_OFFSET = 7
# By default these waits would be most of what is measured.
_SETTINGS = SETTINGS | {
    "group.initial.rebalance.delay.ms": 0,
    "group.consumer.assignment.interval.ms": 100,
}


def measure_groups(contender: Contender, directory: Path, count: int, seconds: float) -> Figures:
    """So many groups of each protocol, with one member each."""
    allow_connections(2 * count)
    figures: Figures = {}
    with contender.server(directory, _SETTINGS) as server, ExitStack() as stack:
        topic = _prepare(server, 1)
        connect = partial(_connect, server, stack)
        members = [_member(connect(), f"classic-{n}", topic) for n in range(count)]
        peers = [_peer(connect(), f"consumer-{n}", 0, topic) for n in range(count)]
        with bystander(server) as waits:
            figures["classic: form them, one after another", "ms"] = 1000 * timed(
                *(partial(stabilize, member) for member in members)
            )
            figures["consumer: form them, one after another", "ms"] = 1000 * timed(
                *(partial(_converge, [peer], 1) for peer in peers)
            )
            figures |= _steady_figures(members, peers, topic)
            wire = connect()
            figures["list them", "ms"] = typical_ms(
                lambda: expect(len(listed(wire)), 2 * count, "the number of groups")
            )
        figures["a bystander's longest wait", "ms"] = max(waits) * 1000
        figures["idle CPU", "% of a core"] = idle_percent([server], seconds)
        figures["resident memory", "MiB"] = resident_mib(server)
        server.kill()
        groups = [each.group for each in (*members, *peers)]
        figures["start after kill -9, until every offset is read", "s"] = timed(
            lambda: start_again(server), lambda: _check_offsets(connect(), groups, topic)
        )
    return figures


def measure_members(contender: Contender, directory: Path, count: int, _: float) -> Figures:
    """One group of each protocol, on a topic with two partitions for each member."""
    count = max(count, 2)
    allow_connections(2 * count)
    figures: Figures = {}
    with contender.server(directory, _SETTINGS) as server, ExitStack() as stack:
        topic = _prepare(server, partitions := 2 * count)
        members = [_member(_connect(server, stack), "classic", topic) for _ in range(count)]
        peers = [_peer(_connect(server, stack), "consumer", n, topic) for n in range(count)]
        with bystander(server) as waits:
            for title, step in {
                "classic: all but one join, until assigned": lambda: stabilize(*members[:-1]),
                "classic: the last joins, until all are assigned": lambda: _admit_last(members),
                "consumer: all but one join, until assigned": (
                    lambda: _converge(peers[:-1], partitions)
                ),
                "consumer: the last joins, until all are assigned": (
                    lambda: _converge(peers, partitions)
                ),
            }.items():
                figures[title, "ms"] = timed(step) * 1000
            figures |= _steady_figures(members, peers, topic)
        figures["a bystander's longest wait", "ms"] = max(waits) * 1000
        figures["resident memory", "MiB"] = resident_mib(server)
    return figures


def _prepare(server: Server, partitions: int) -> Topic:
    with server.connect() as wire:
        topic = create_topic(wire, "shared", partitions)
        wait_for_coordinator(wire, "any")
    return topic


def _connect(server: Server, stack: ExitStack) -> Wire:
    return stack.enter_context(server.connect(timeout=PATIENCE_SECONDS))


def _member(wire: Wire, group: str, topic: Topic) -> Member:
    protocols = {"range": subscription(topic.name)}
    return Member(wire, group, protocols=protocols, session_timeout_ms=PATIENCE_SECONDS * 1000)


def _peer(wire: Wire, group: str, number: int, topic: Topic) -> Peer:
    return Peer(wire, group, f"{group}-{number}", subscribed_topic_names=[topic.name])


def _admit_last(members: list[Member]) -> None:
    *others, last = members
    last.fetch_id().send_join()
    others[0].wait_for_rebalance()
    for member in others:
        member.send_join()
    for member in members:
        succeed(member.joined().error_code, "joining again")
    shares = {member: member.id.encode() for member in members}
    for member in members:
        share = member.sync(shares if member is members[0] else None).assignment
        expect(share, shares[member], "a member's share")


def _converge(peers: Sequence[Peer], partitions: int) -> None:
    """Send heartbeats until each partition has one owner, and the shares are even."""

    def is_even() -> bool:
        for peer in peers:
            reply = peer.acknowledge() if peer.epoch else peer.join()
            succeed(reply.error_code, "a heartbeat")
        sizes = [len(peer.assigned) for peer in peers]
        owned = indexes(each for peer in peers for each in peer.assigned)
        expect(len(set(owned)), len(owned), "the partitions that have just one owner")
        return len(owned) == partitions and max(sizes) - min(sizes) <= 1

    eventually(is_even, "every member to be assigned")


def _steady_figures(members: list[Member], peers: list[Peer], topic: Topic) -> Figures:
    def classic() -> None:
        for member in members:
            succeed(member.heartbeat(), "a heartbeat")
            succeed(member.commit(topic, _OFFSET), "a commit")

    def consumer() -> None:
        for peer in peers:
            succeed(peer.acknowledge().error_code, "a heartbeat")
            succeed(peer.commit(topic, _OFFSET, partition=indexes(peer.assigned)[0]), "a commit")

    return {
        ("classic: a heartbeat and a commit from each", "ms"): typical_ms(classic),
        ("consumer: a heartbeat and a commit from each", "ms"): typical_ms(consumer),
    }


def _check_offsets(wire: Wire, groups: list[str], topic: Topic) -> None:
    def is_loaded(group: str) -> bool:
        if isinstance(found := fetch_offset(wire, group, topic), str):  # The name of an error.
            return False
        expect(found, _OFFSET, f"the offset of {group}")
        return True

    for group in groups:
        eventually(partial(is_loaded, group), f"the coordinator of {group}")
