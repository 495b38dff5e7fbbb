"""One seed's requests, sent to both brokers in step."""

from collections import Counter
from dataclasses import dataclass, field

from ottla.protocol.errors import Error
from ottla.protocol.messages.delete_groups import DeleteGroupsRequest
from ottla.protocol.messages.delete_topics import DeleteTopicsRequest
from ottla.protocol.messages.metadata import MetadataRequest

from ..waiting import wait_until

# These fill DRAWERS.
from . import admin_requests, group_requests, record_requests, security_requests  # noqa: F401
from .deliberate import hangs_kafka
from .explaining import Outcome, explain, levelled
from .peer import PATIENCE_S
from .plain import CLOSED, SILENT, WAITING, differences, errors_in, values_of
from .spoiling import spoil
from .story import DRAWERS, LONG_MS, REQUESTS, Ask, Story
from .transaction_requests import init_producer

_LENGTH = 80
_RARE = 0.1
_SPOILT = 0.25
_CHANGE_TOPICS = {"CreateTopics", "DeleteTopics", "CreatePartitions"}
_CHANGE_SETTINGS = {"AlterConfigs", "IncrementalAlterConfigs"}
_END_TRANSACTIONS = {"EndTxn", "InitProducerId"}
_MAY_WAIT = {"JoinGroup", "SyncGroup"}


@dataclass
class Tally:
    sent: Counter = field(default_factory=Counter)  # By request and version.
    granted: Counter = field(default_factory=Counter)  # Those whose reply had no error.
    errors: Counter = field(default_factory=Counter)
    deliberate: Counter = field(default_factory=Counter)
    sequences: int = 0
    parted: int = 0  # Those that a deliberate difference cut short.


class Disagreement(AssertionError):
    def __init__(self, seed, history, ask, ours, theirs):
        self.ask, self.places = ask, list(differences(ours, theirs))
        lines = [
            *(
                f"{it.name} v{it.version} {it.request}\n  -> {reply}"[:1500]
                for it, reply in history
            ),
            f"seed {seed} differs in {ask.name} v{ask.version} {ask.request}",
            f"  Ottla: {ours}",
            f"  Kafka: {theirs}",
            *(f"  at {at}: Ottla {a!r}, Kafka {b!r}" for at, a, b in self.places),
        ]
        super().__init__("\n".join(lines))


class _Parted(Exception):
    """The brokers are now in different states, each as it means to be."""


class Sequence:
    def __init__(self, seed, ottla, kafka, tally):
        self._seed, self._peers, self._tally = seed, (ottla, kafka), tally
        self._story = Story(seed)
        self._history, self._waiting = [], []

    def run(self):
        for peer in self._peers:
            peer.begin(self._story.prefix)
        try:
            self._set_up()
            for _ in range(_LENGTH):
                self._ask(self._draw())
                if self._story.is_over:
                    break
        except _Parted:
            self._tally.parted += 1
        finally:
            self._tally.sequences += 1
            for peer in self._peers:
                self._clean_up(peer)

    def _set_up(self):
        story = self._story
        topics = [
            {"name": name, "num_partitions": count, "replication_factor": 1}
            for name, count in zip(story.topic_names, (2, 1), strict=False)
        ]
        self._ask(Ask("CreateTopics", 7, {"topics": topics, "timeout_ms": LONG_MS}))
        for producer in story.producers:
            self._ask(init_producer(story, story.randint(0, 5), producer))

    def _draw(self):
        story = self._story
        weights = [each.weights.get(story.theme, _RARE) for each in DRAWERS]
        (drawer,) = story.choices(DRAWERS, weights)
        version = story.choice(REQUESTS[drawer.name].VERSIONS)
        ask = drawer.draw(story, version)
        if not isinstance(ask, Ask):
            ask = Ask(drawer.name, version, ask)
        while story.chance(_SPOILT):
            spoil(story, ask)
        return ask

    def _ask(self, ask):
        self._tally.sent[ask.name, ask.version] += 1
        for peer in self._peers:
            peer.send(ask)
        if ask.name in _MAY_WAIT:
            self._waiting.append(ask)
            self._history.append((ask, WAITING))
        else:
            self._compare(ask, WAITING, WAITING)
        self._collect()
        self._settle(ask)

    def _collect(self):
        """Compare the replies that were held back until now."""
        for peer in self._peers if self._waiting else ():
            peer.wait_for_groups()
        for ask in list(self._waiting):
            replies = [peer.receive(ask, within=0) for peer in self._peers]
            if replies != [WAITING, WAITING]:
                self._waiting.remove(ask)
                self._compare(ask, *replies)

    def _compare(self, ask, ours, theirs):
        """One of the replies is there, or both are due."""
        ottla, kafka = self._peers
        if ours is WAITING:
            ours = ottla.receive(ask)
        if theirs is WAITING:
            may_hang = hangs_kafka(ask, ours, self._history)
            theirs = kafka.receive(ask, 0.3) if may_hang else kafka.receive(ask)
        while True:
            *pair, names = levelled(ask, ours, theirs) if ours != theirs else (ours, theirs, [])
            self._tally.deliberate.update(names)
            if (difference := explain(ask, *pair, self._history)) is None:
                if pair[0] != pair[1]:
                    raise Disagreement(self._seed, self._history, ask, *pair)
                break
            self._tally.deliberate[difference.name] += 1
            if difference.outcome in (Outcome.PARTED, Outcome.PARTED_UNSEEN):
                raise _Parted
            if difference.outcome is Outcome.HARMLESS:
                break
            theirs = self._ask_kafka_again(ask, theirs)
        assert ours is not WAITING, f"neither broker answers {ask}"
        self._history.append((ask, theirs))
        self._tally.errors.update(Error(code).name for code in errors_in(theirs))
        if theirs not in (CLOSED, SILENT, WAITING):
            self._tally.granted[ask.name, ask.version] += not errors_in(theirs)
            ask.learn(theirs)

    def _ask_kafka_again(self, ask, before):
        kafka = self._peers[1]

        def other_reply():
            kafka.wait_for_metadata()
            kafka.wait_for_markers(self._transactional_ids(ask))
            kafka.send(ask)
            return (reply := kafka.receive(ask)) != before and reply

        return wait_until(other_reply, f"Kafka to finish {ask}", timeout=PATIENCE_S)

    def _settle(self, ask):
        may_create = ask.name == "Metadata" and ask.request.get("allow_auto_topic_creation", True)
        for peer in self._peers:
            if may_create or ask.name in _CHANGE_TOPICS | _CHANGE_SETTINGS:
                peer.wait_for_metadata()
            if ask.name == "LeaveGroup":  # Kafka ends the rebalance of no members by a timer.
                peer.wait_for_groups()
            if ask.name in _END_TRANSACTIONS:
                peer.wait_for_markers(self._transactional_ids(ask))
        if may_create or ask.name in _CHANGE_TOPICS:
            request = {"topics": None, "allow_auto_topic_creation": False}
            self._ask(Ask("Metadata", 12, request, learn=self._learn_topics))
        if ask.name in ("JoinGroup", "ConsumerGroupHeartbeat"):
            self._compare_targets(ask.request["group_id"])

    def _compare_targets(self, group):
        """Members' random ids decide a new target. Part here, before any later request shows it."""
        epochs = {
            (reply["member_id"], reply.get("member_epoch"))
            for ask, reply in self._history
            if ask.name in ("JoinGroup", "ConsumerGroupHeartbeat")
            and ask.request["group_id"] == group
            and "member_id" in reply
            and not errors_in(reply)
        }
        is_shared = len({member for member, _ in epochs}) > 1
        if is_shared and any(epoch for _, epoch in epochs):
            self._ask(Ask("ConsumerGroupDescribe", 1, {"group_ids": [group]}))

    def _transactional_ids(self, ask):
        return [name for name in values_of(ask.request, "transactional_id") if name]

    def _learn_topics(self, reply):
        for topic in reply["topics"]:
            self._story.topic_ids[topic["name"]] = topic["topic_id"]
            self._story.partition_counts[topic["name"]] = len(topic["partitions"])

    def _clean_up(self, peer):
        """Leave nothing that a later sequence could see."""
        peer.wait_for_metadata()
        topics = peer.aside.call(MetadataRequest(topics=None)).topics
        names = [each.name for each in topics if each.name.startswith(self._story.prefix)]
        peer.aside.call(DeleteTopicsRequest(topic_names=names, timeout_ms=LONG_MS), 5)
        peer.reset_settings()
        peer.wait_for_metadata()
        peer.aside.call(DeleteGroupsRequest(groups_names=["", *self._story.groups]))
