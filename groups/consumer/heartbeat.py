"""ConsumerGroupHeartbeat: how a member joins, learns what it owns, and leaves."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from ...protocol.codec import STRING_BYTES_MAX
from ...protocol.errors import ApiError, Error
from ...protocol.messages.consumer_group_heartbeat import (
    JOIN,
    LEAVE_TO_RETURN,
    Assignment,
    ConsumerGroupHeartbeatRequest,
    ConsumerGroupHeartbeatResponse,
    TopicPartitions,
)
from ...protocol.patterns import compile_pattern
from ..step import PatternToMatch, Writes
from . import membership, target
from .group import ConsumerGroup, HoldingRecord
from .member import Holding, Member, Partitions, Subscription, by_topic
from .moment import Moment
from .reconciliation import reconcile
from .settings import ConsumerSettings


@dataclass(frozen=True, slots=True, kw_only=True)
class Heartbeat:
    request: ConsumerGroupHeartbeatRequest
    client_id: str
    client_host: str
    may_describe: Callable[[str], bool]  # A pattern matches only the topics that pass this.

    @property
    def owned(self) -> Partitions | None:
        if (topics := self.request.topic_partitions) is None:
            return None
        return frozenset((each.topic_id, index) for each in topics for index in each.partitions)

    def applied_to(self, old: Member) -> Member:
        """A heartbeat says only what has changed."""
        said = self.request
        names, pattern = said.subscribed_topic_names, said.subscribed_topic_regex
        timeout_ms = said.rebalance_timeout_ms
        return replace(
            old,
            instance_id=said.instance_id or old.instance_id,
            rack_id=said.rack_id or old.rack_id,
            client_id=self.client_id,
            client_host=self.client_host,
            subscription=Subscription(
                old.subscription.topics if names is None else frozenset(names),
                old.subscription.pattern if pattern is None else pattern,
            ),
            rebalance_timeout_ms=old.rebalance_timeout_ms if timeout_ms == -1 else timeout_ms,
            assignor=said.server_assignor or old.assignor,
            classic=None,
        )


def validate(ask: Heartbeat, settings: ConsumerSettings) -> None:
    """Refuse what no group would accept."""
    if problem := _problem(ask):
        raise ApiError(Error.INVALID_REQUEST, problem)
    if (name := ask.request.server_assignor) is not None and name not in settings.assignors:
        supported = ",".join(settings.assignors)
        message = f"ServerAssignor {name} is not supported. Supported assignors: {supported}."
        raise ApiError(Error.UNSUPPORTED_ASSIGNOR, message)


def check_pattern(ask: Heartbeat) -> None:
    if ask.request.subscribed_topic_regex:
        compile_pattern(ask.request.subscribed_topic_regex, "SubscribedTopicRegex")


def _problem(ask: Heartbeat) -> str | None:
    said = ask.request
    ids = {
        "MemberId": said.member_id,
        "GroupId": said.group_id,
        "InstanceId": said.instance_id,
        "RackId": said.rack_id,
    }
    for field, text in ids.items():
        if text is not None and not text.strip():
            return f"{field} can't be empty."
    # Bad UTF-8 grows as it is decoded, and a name that cannot be written cannot be stored.
    texts = (*ids.values(), ask.client_id, said.subscribed_topic_regex)
    for text in (*texts, *(said.subscribed_topic_names or ())):
        if text and len(text.encode()) > STRING_BYTES_MAX:
            return "A name is too long."
    if said.member_epoch == JOIN:
        if said.rebalance_timeout_ms == -1:
            return "RebalanceTimeoutMs must be provided in first request."
        if said.topic_partitions != []:
            return "TopicPartitions must be empty when (re-)joining."
        if not _subscribes(said):
            return (
                "Either SubscribedTopicNames or SubscribedTopicRegex must be non-null when "
                "(re-)joining."
            )
    if said.member_epoch == LEAVE_TO_RETURN and said.instance_id is None:
        return "InstanceId can't be null."
    return "MemberEpoch is invalid." if said.member_epoch < LEAVE_TO_RETURN else None


def heartbeat(
    group: ConsumerGroup, ask: Heartbeat, at: Moment
) -> Writes[ConsumerGroupHeartbeatResponse]:
    """Serve a member that joins or stays. Each of the three epochs moves on if it can."""
    said, owned = ask.request, ask.owned
    member_id = said.member_id
    if said.member_epoch == JOIN:
        old_id = _admit(group, member_id, said.instance_id, at)
    else:
        old_id = member_id
        membership.find(group, member_id, said.instance_id)
        _check_epoch(group.holding(member_id), said.member_epoch, owned)
    old, before = group.members.get(old_id, Member()), group.holding(member_id)
    member = ask.applied_to(old)
    if member.subscription.pattern != old.subscription.pattern:
        check_pattern(ask)

    yield from membership.put(group, member_id, member, at, old_id=old_id)
    yield from membership.notice_topics(group, at)
    yield from target.update(group, at)
    resubscribed = member.subscription != old.subscription
    yield from reconcile(group, member_id, owned, at, resubscribed=resubscribed)

    after = group.holding(member_id)
    if after.revoking.keys().isdisjoint(before.revoking):  # It has let go of all that it had to.
        at.stop_rebalance_timeout(group, member_id)
    if after.revoking:
        at.start_rebalance_timeout(group, member_id)
    if (pattern := member.subscription.pattern) and membership.needs_matching(group, pattern, at):
        at.step.patterns.append(PatternToMatch(group.id, pattern, ask.may_describe))

    # A member that is unsure what we have heard says everything, and is told everything.
    is_full = said.rebalance_timeout_ms != -1 and _subscribes(said) and owned is not None
    is_news = after is not before and after.assigned != before.assigned
    return ConsumerGroupHeartbeatResponse(
        member_id=member_id,
        member_epoch=after.epoch,
        heartbeat_interval_ms=at.settings.heartbeat_interval_ms(group.id),
        assignment=_assignment(after) if is_full or is_news else None,
    )


def leave_to_return(group: ConsumerGroup, member_id: str, at: Moment) -> Writes[None]:
    """A static member is restarting. Its partitions wait for it while its session lasts."""
    now = group.holding(member_id)
    # Its next self counts epochs from 0 again, and must be able to commit what it inherits.
    assigned = dict.fromkeys(now.assigned, JOIN)
    waiting = now._replace(epoch=LEAVE_TO_RETURN, assigned=assigned, revoking={})
    yield [HoldingRecord(group.id, member_id, waiting)]
    at.stop_rebalance_timeout(group, member_id)


def _admit(group: ConsumerGroup, member_id: str, instance_id: str | None, at: Moment) -> str:
    """Refuse a joiner, or return the id whose place it takes: its own, or its old self's."""
    if instance_id is None or instance_id not in group.instances:
        if member_id not in group.members:
            membership.check_size(len(group.members), at)
        return member_id
    holder = group.instances[instance_id]
    # A classic member has no way to say that it is restarting, so it is taken to be.
    has_left = group.holding(holder).epoch == LEAVE_TO_RETURN or group.members[holder].classic
    if not has_left and holder != member_id:
        raise ApiError(
            Error.UNRELEASED_INSTANCE_ID,
            f"Static member {member_id} with instance id {instance_id} cannot join the group "
            f"because the instance id is owned by {holder} member.",
        )
    return holder


def _check_epoch(holding: Holding, epoch: int, owned: Partitions | None) -> None:
    if epoch == holding.epoch:
        return
    # Our last answer may have been lost. That is harmless if it owns nothing that it should not.
    is_behind = epoch == holding.previous_epoch < holding.epoch
    if not (is_behind and owned is not None and owned.issubset(holding.assigned)):
        raise ApiError(
            Error.FENCED_MEMBER_EPOCH,
            f"The consumer group member has a {'greater' if epoch > holding.epoch else 'smaller'} "
            f"member epoch ({epoch}) than the one known by the group coordinator "
            f"({holding.epoch}). The member must abandon all its partitions and rejoin.",
        )


def _subscribes(said: ConsumerGroupHeartbeatRequest) -> bool:
    return said.subscribed_topic_names is not None or said.subscribed_topic_regex is not None


def _assignment(holding: Holding) -> Assignment:
    return Assignment(
        topic_partitions=[
            TopicPartitions(topic_id=topic_id, partitions=indexes)
            for topic_id, indexes in by_topic(holding.assigned).items()
        ]
    )
