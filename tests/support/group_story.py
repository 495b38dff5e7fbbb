"""A shard of the group coordinator with no loop, no log and no clock but the test's."""

from dataclasses import replace
from itertools import count

from ottla.groups import dispatch
from ottla.groups.classic_group import MemberRef
from ottla.groups.classic_join import Join
from ottla.groups.codec import RecordCodec
from ottla.groups.consumer.heartbeat import Heartbeat
from ottla.groups.consumer.settings import ConsumerSettings
from ottla.groups.offsets import Commit, Position
from ottla.groups.settings import GroupSettings
from ottla.groups.shard import Shard
from ottla.groups.step import Step, run_stages
from ottla.kraft.metadata.features import GROUP_VERSION
from ottla.kraft.metadata.image import MetadataImage, Topic
from ottla.protocol.errors import ApiError, Error
from ottla.protocol.messages.consumer_group_heartbeat import ConsumerGroupHeartbeatResponse
from ottla.protocol.messages.leave_group import MemberIdentity
from ottla.protocol.messages.sync_group import SyncGroupRequest, SyncGroupRequestAssignment
from ottla.protocol.patterns import matching
from ottla.protocol.topics import TopicPartition
from ottla.runtime.state_machine import Origin
from support.groups import subscription


class Story:
    """Drives the group "g" of a shard, with a list for a log and a number for a clock.

    Members go by name. `heard[name]` is the last reply to its JoinGroup or SyncGroup, or None
    while it waits. Sessions are 10 s, and rebalances time out after 30 s.
    """

    def __init__(self, consumer=None, **settings):
        """`consumer` has broker settings, without their `group.consumer.`."""
        self.image = MetadataImage()
        self.image.features[GROUP_VERSION] = 1
        self.topics = self.image.topics
        self.make_topic("orders", 4)
        self.make_topic("old", 2)
        given = {"session.timeout.ms": 10_000, "assignment.interval.ms": 0, **(consumer or {})}
        static = {f"group.consumer.{name}": str(value) for name, value in given.items()}
        usual = GroupSettings(
            min_session_timeout_ms=1000,
            max_session_timeout_ms=1_800_000,
            initial_rebalance_delay_ms=0,
            max_size=2**31 - 1,
            offset_metadata_max_bytes=4096,
            offsets_retention_ms=100_000,
            offsets_retention_check_interval_ms=1000,
            consumer=ConsumerSettings(self.image.settings(1, static), self.image),
        )
        self.settings = replace(usual, **settings)
        self.shard = Shard(self.settings, self.image)
        self.room_bytes, self.patterns, self.batch_ends = 1 << 30, [], []
        self.log, self.now_ms, self.disk_is_full = [], 0, False
        self.ids, self.generations, self.instances, self.heard, self.waiting = {}, {}, {}, {}, {}
        self._tickets = count()

    @property
    def group(self):
        return self.shard.group("g")

    def make_topic(self, name, partitions):
        """Or grow it."""
        self.image.topic_changes += 1
        topic = self.topics.setdefault(name, Topic(name, self.image.topic_changes.to_bytes(16)))
        topic.partitions.update(dict.fromkeys(range(partitions)))
        self.image.topics_by_id[topic.id] = topic

    def delete_topic(self, name):
        self.image.topic_changes += 1
        del self.image.topics_by_id[self.topics.pop(name).id]

    def summary(self):
        names = sorted(member.client_id for member in self.group.members.values())
        return " ".join([self.group.state, str(self.group.generation), *names])

    def join(self, name, *, static=False, afresh=False, room_bytes=1 << 30, **fields):
        if static:
            self.instances[name] = name
        ask = Join(
            group_id="g",
            member_id="" if afresh else self.ids.get(name, ""),
            instance_id=self.instances.get(name),
            client_id=name,
            client_host="/127.0.0.1",
            session_timeout_ms=10_000,
            rebalance_timeout_ms=30_000,
            protocol_type="consumer",
            protocols={"range": subscription("orders")},
            can_fetch_id_first=False,
        )
        ask = replace(ask, **fields)

        def decide(ticket, step):
            step.room_bytes = room_bytes
            run_stages(dispatch.join(self.shard, ask, ticket, str(ticket), step), self.write)

        return self._ask(name, decide)

    def sync(self, name, shares=None):
        """`shares` are by member id. By default each member is assigned its own name."""
        if shares is None:
            shares = {member_id: each.encode() for each, member_id in self.ids.items()}
        member_id, instance_id, generation = self._ref(name)
        request = SyncGroupRequest(
            group_id="g",
            member_id=member_id,
            group_instance_id=instance_id,
            generation_id=generation,
            assignments=[
                SyncGroupRequestAssignment(member_id=member_id, assignment=share)
                for member_id, share in shares.items()
            ],
        )
        return self._ask(
            name, lambda ticket, step: dispatch.sync(self.shard, request, ticket, step)
        )

    def stabilize(self, first, *others, **options):
        for name in (first, *others, *([first] if others else [])):
            self.join(name, **options)
        for name in (first, *others):
            assert self.sync(name).assignment == name.encode()

    def heartbeat(self, name):
        return self.perform(dispatch.heartbeat, "g", self._ref(name))

    def leave(self, name):
        errors = self.perform(dispatch.leave, "g", [MemberIdentity(member_id=self._ref(name)[0])])
        return errors if isinstance(errors, Error) else errors[0]

    def call(self, request, version=None):
        """Serve a ConsumerGroupHeartbeat, so that a `Peer` can take this for its wire."""
        ask = Heartbeat(
            request=request,
            client_id=request.member_id,
            client_host="/127.0.0.1",
            may_describe=lambda _: True,
        )
        answer = self.perform(dispatch.consumer_heartbeat, ask)
        is_refused = isinstance(answer, Error)
        return ConsumerGroupHeartbeatResponse(error_code=answer) if is_refused else answer

    def perform(self, command, *arguments):
        """Return what a function of `dispatch` returns, or the error that it raises."""
        step = self._step()
        result = _or_error(lambda: run_stages(command(self.shard, *arguments, step), self.write))
        self._carry_out(step)
        return result

    def match_patterns(self):
        """Do the matching that heartbeats have asked for."""
        while self.patterns:
            group_id, pattern, _ = self.patterns.pop()
            names = run_stages(matching(pattern, self.topics), lambda _: None)
            self.perform(dispatch.take_matches, group_id, pattern, names, self.image.topic_changes)

    def commit(self, name, topic, offset, **fields):
        """`name` may be None, for an outsider."""
        position = Position(self.topics[topic].id, offset)
        positions = {TopicPartition(topic, 0): position}
        ask = Commit(group_id="g", sender=self._ref(name), positions=positions, **fields)

        def decide():
            self.write(self.shard.commit_offsets(ask, self.now_ms, self.now_ms).records)
            return Error.NONE

        return _or_error(decide)

    def offsets(self):
        fetched = self.shard.fetch_offsets("g", None)
        return {topic: partitions[0].offset for topic, partitions in fetched.items()}

    def sweep(self):
        self.write(self.shard.sweep("g", self.now_ms))

    def wait(self, duration_ms, *, alive=()):
        """Let time pass. Those who are `alive` send a heartbeat each second."""
        end_ms = self.now_ms + duration_ms
        while self.now_ms < end_ms:
            due_ms = self.shard.deadlines.next_check_ms
            soonest_ms = min(end_ms, self.now_ms + 1000, end_ms if due_ms is None else due_ms)
            self.now_ms = max(self.now_ms, soonest_ms)
            for name in alive:
                self.heartbeat(name)
            while due := self.shard.deadlines.pop_due(self.now_ms):
                self.perform(dispatch.time_out, due)

    def replayed(self):
        shard = Shard(self.settings, self.image)
        for offset, (key, value) in enumerate(self.log):
            shard.replay(RecordCodec().decode(key, value), Origin(offset))
        return shard

    def fail_over(self, **settings):
        self.settings = replace(self.settings, **settings)
        self.shard = self.replayed()
        self.waiting.clear()
        self.shard.activate(step := self._step())
        self._carry_out(step)

    def write(self, records):
        if records and self.disk_is_full:
            raise ApiError(Error.NOT_COORDINATOR)
        for record in records:
            self.shard.replay(record, Origin(len(self.log)))
            self.log.append(RecordCodec().encode(record))
        self.batch_ends.append(len(self.log))

    def _ref(self, name):
        generation = self.generations.get(name, -1)
        return MemberRef(self.ids.get(name, ""), self.instances.get(name), generation)

    def _step(self):
        return Step(self.now_ms, self.now_ms, self.room_bytes)

    def _ask(self, name, decide):
        ticket, step = next(self._tickets), self._step()
        self.heard[name] = _or_error(lambda: decide(ticket, step))
        if self.heard[name] is None:
            self.waiting[ticket] = name
            self._carry_out(step)
        return self.heard[name]

    def _carry_out(self, step):
        if error := _or_error(lambda: self.write(step.records)):
            self.shard.recover_from_refusal(step, error)
        self.patterns += step.patterns
        for ticket, reply in step.replies.items():
            name = self.waiting.pop(ticket)  # Each ticket is answered once.
            self.heard[name] = reply
            if hasattr(reply, "member_id"):
                self.ids[name], self.generations[name] = reply.member_id, reply.generation_id


def _or_error(command):
    try:
        return command()
    except ApiError as refusal:
        return Error(refusal.code)
