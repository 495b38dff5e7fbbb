"""The group's epoch, which rises with whatever could change the assignment.

A change and its new epoch go in one batch, so that no failover can part them.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from hashlib import blake2b

from ...kraft.metadata.image import Topic
from ...protocol.errors import ApiError, Error
from ...protocol.messages.consumer_group_heartbeat import JOIN
from ..step import Writes
from .group import (
    ConsumerGroup,
    ConsumerRecord,
    Epoch,
    EpochRecord,
    HoldingRecord,
    Matches,
    MatchesRecord,
    MemberRecord,
    TargetEpoch,
    TargetEpochRecord,
    TargetRecord,
    topics_of,
)
from .member import Member, Subscription
from .moment import Moment
from .target import chosen_assignor

_REMATCH_MS_MIN = 1000  # While topics come and go, matching could otherwise never rest.


# Members


def find(group: ConsumerGroup, member_id: str, instance_id: str | None) -> Member:
    """Find the member behind a request, or refuse it."""
    if instance_id is not None:
        if instance_id not in group.instances:
            raise ApiError(Error.UNKNOWN_MEMBER_ID, f"Instance id {instance_id} is unknown.")
        if (holder := group.instances[instance_id]) != member_id:
            raise ApiError(
                Error.FENCED_INSTANCE_ID,
                f"Static member {member_id} with instance id {instance_id} was fenced by member "
                f"{holder}.",
            )
    if member_id not in group.members:
        message = f"Member {member_id} is not a member of group {group.id}."
        raise ApiError(Error.UNKNOWN_MEMBER_ID, message)
    return group.members[member_id]


def check_size(size: int, at: Moment) -> None:
    """Refuse one more member for a group of this size."""
    if size >= (most := at.settings.max_size):
        message = f"The consumer group has reached its maximum capacity of {most} members."
        raise ApiError(Error.GROUP_MAX_SIZE_REACHED, message)


def put(
    group: ConsumerGroup, member_id: str, member: Member, at: Moment, *, old_id: str
) -> Writes[None]:
    """Add or update a member, and renew its session.

    If `old_id` is another, a static member has restarted. It inherits what its old self had, and
    unless it also subscribes anew, nobody else notices.
    """
    old = group.members.get(old_id)
    if member != old or member_id != old_id:
        at.step.need_room_for(member.size_bytes - (old.size_bytes if old else 0))
        records: list[ConsumerRecord] = [MemberRecord(group.id, member_id, member)]
        if member_id != old_id:
            holding = group.holding(old_id)._replace(epoch=JOIN, previous_epoch=JOIN)
            records = [
                *group.member_tombstones(old_id),
                *records,
                TargetRecord(group.id, member_id, group.target(old_id)),
                HoldingRecord(group.id, member_id, holding),
            ]
        gone = {each: group.members[each] for each in (old_id, member_id) if each in group.members}
        subscriptions = _subscriptions_without(group, gone.values())
        subscriptions[member.subscription] += 1
        records += _unused_matches(group, subscriptions)
        is_merger = len(gone) > 1  # The heir was a member already, so the group has one fewer.
        if is_merger or _upsets_target(group, old_id, member, at):
            records.append(_next_epoch(group, topics_of(subscriptions, group.matches), at))
        yield records
        if old is None or member_id != old_id:
            at.step.notes.append(f"Group {group.id!r} is joined by {member_id!r}")
    at.renew_session(group, member_id)


def remove(group: ConsumerGroup, member_ids: Sequence[str], at: Moment) -> Writes[None]:
    """What they held is free at once. They have let go of it, or must by now know to."""
    gone = [group.members[each] for each in member_ids if each in group.members]
    subscriptions = _subscriptions_without(group, gone)
    records = [record for each in member_ids for record in group.member_tombstones(each)]
    records += _unused_matches(group, subscriptions)
    records.append(_next_epoch(group, topics_of(subscriptions, group.matches), at))
    if not subscriptions:  # With nobody left, the empty target is the new epoch's.
        records.append(TargetEpochRecord(group.id, TargetEpoch(group.epoch.number + 1)))
    yield records


def _upsets_target(group: ConsumerGroup, old_id: str, member: Member, at: Moment) -> bool:
    before = group.members.get(old_id, Member())
    old, new = before.subscription, member.subscription
    # A pattern that nobody had matches nothing yet. Its epoch comes with its matches.
    old_names, new_names = topics_of([old], group.matches), topics_of([new], group.matches)
    if old.topics != new.topics or old_names != new_names:
        return True
    return before.assignor != member.assignor and (
        chosen_assignor(group.members.values(), at.settings)
        != chosen_assignor({**group.members, old_id: member}.values(), at.settings)
    )


def _subscriptions_without(group: ConsumerGroup, gone: Iterable[Member]) -> Counter[Subscription]:
    return group.subscriptions - Counter(member.subscription for member in gone)


def _unused_matches(
    group: ConsumerGroup, subscriptions: Iterable[Subscription]
) -> list[ConsumerRecord]:
    used = {each.pattern for each in subscriptions}
    return [MatchesRecord(group.id, each, None) for each in group.matches if each not in used]


# Topics


def notice_topics(group: ConsumerGroup, at: Moment) -> Writes[None]:
    """Raise the epoch if a subscribed topic was made, grown or deleted since it last rose."""
    if group.hashed_at != at.image.topic_changes:
        names = group.subscribed_topics()
        if topics_hash(names, at.image.topics) != group.epoch.topics_hash:
            yield [_next_epoch(group, names, at)]
        group.hashed_at = at.image.topic_changes


def needs_matching(group: ConsumerGroup, pattern: str, at: Moment) -> bool:
    if pattern not in group.matched_at:
        return True
    as_of, when_ms = group.matched_at[pattern]
    return as_of != at.image.listing_changes and at.step.now_ms >= when_ms + _REMATCH_MS_MIN


def take_matches(
    group: ConsumerGroup, pattern: str, names: frozenset[str], as_of: int, at: Moment
) -> Writes[None]:
    """These were the pattern's topics when the image had seen this many changes."""
    if not group.has_pattern(pattern):
        return
    old, new = group.matches.get(pattern), Matches(names, at.step.wall_ms)
    if old is None or old.topics != names:
        at.step.need_room_for(new.size_bytes - (old.size_bytes if old else 0))
        records: list[ConsumerRecord] = [MatchesRecord(group.id, pattern, new)]
        if old is not None or names:
            subscribed = topics_of(group.subscriptions, {**group.matches, pattern: new})
            records.append(_next_epoch(group, subscribed, at))
        yield records
    group.matched_at[pattern] = as_of, at.step.now_ms


def topics_hash(names: Iterable[str], topics: Mapping[str, Topic]) -> int:
    """Stands for all that an assignor sees of these topics. It is 0 if none exists."""
    found = (topics[name] for name in sorted(topics.keys() & names))
    shapes = b"".join(topic.id + len(topic.partitions).to_bytes(4) for topic in found)
    return int.from_bytes(blake2b(shapes, digest_size=8).digest(), signed=True) if shapes else 0


def _next_epoch(group: ConsumerGroup, subscribed: Iterable[str], at: Moment) -> EpochRecord:
    epoch = Epoch(group.epoch.number + 1, topics_hash(subscribed, at.image.topics))
    return EpochRecord(group.id, epoch)
