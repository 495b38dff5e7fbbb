"""Safety rules, and how to take each out of the broker. A check that misses that is no check."""

from ottla.broker.broker import Broker
from ottla.broker.verification import Permits, Verifier
from ottla.groups import driver as group_driver
from ottla.groups import expiry, offsets
from ottla.groups.stored import StoredGroups
from ottla.kraft.controller import elections, isr_changes
from ottla.kraft.quorum import leadership
from ottla.kraft.quorum.quorum import Quorum
from ottla.kraft.quorum.state import Prospective, QuorumState
from ottla.replication import cleaner
from ottla.replication.fetcher import Fetcher
from ottla.replication.follower import Rewind
from ottla.replication.isr import Isr
from ottla.replication.leader import Leader
from ottla.replication.links import offsets as link_offsets
from ottla.replication.links.mirror import Mirror
from ottla.replication.replicas import Replicas
from ottla.runtime.faults import Fatal
from ottla.storage.aborted import TransactionIndex
from ottla.storage.compaction import passes, swap
from ottla.storage.compaction.rules import Compaction, Purgeable
from ottla.storage.epochs import LeaderEpochs
from ottla.storage.log import Log
from ottla.storage.producers import ProducerStates
from ottla.storage.snapshots import Snapshots
from ottla.transactions import commands, driver

# By the rule's name: what holds it, and a function from that to what is put in its place.
RULES = {}
# Without these nothing is lost, but something never happens.
OF_LIVENESS = {
    "a leader that hears no majority resigns",
    "failed elections get longer",
    "a remote segment must be of the log's own history",  # Their checksums then stop the tiering.
}


def remove(rule, monkeypatch):
    owner, name, replacement = RULES[rule]
    monkeypatch.setattr(owner, name, replacement(getattr(owner, name)))


def _rule(title, owner, name):
    def register(broken):
        RULES[title] = owner, name, lambda real: lambda *a, **k: broken(real, *a, **k)

    return register


def _property_rule(title, owner, name, value):
    RULES[title] = owner, name, lambda _: property(lambda _: value)


# The quorum

_property_rule("a leader that hears no majority resigns", leadership.Leader, "deadline_ms", None)
_property_rule("failed elections get longer", QuorumState, "_election_ms", 1000)


@_rule("a vote is on disk before it is sent", Quorum, "stored")
async def _(real, quorum):
    quorum._tasks.spawn(real(quorum))


@_rule("votes go only to a log as long as one's own", QuorumState, "_trusts")
def _(real, state, theirs, ours):
    return real(state, theirs, theirs)


@_rule("only records of the leader's epoch are counted", leadership.Leader, "_is_committed")
def _(real, leader, on_a_majority):
    return on_a_majority > 0


@_rule("a blank voter does not vote", QuorumState, "_trusts")
def _(real, state, theirs, ours):
    return theirs >= ours


@_rule("a pre-vote comes before a new epoch", QuorumState, "count_vote")
def _(real, state, voter, tip, now_ms):
    if isinstance(state.role, Prospective) and tip.end_offset:
        state.role.granted.update(state.voters)
    real(state, voter, tip, now_ms)


# Replication

_property_rule("a new leader withholds its end offset", Leader, "knows_high_watermark", True)


@_rule("a log is never cut to its high watermark", Replicas, "_open")
async def _(real, replicas, replica):
    if replica.rewind is None:
        log = await replicas._store.open(replica.id, replica.topic_id, replica.config)
        replica.rewind = log, Rewind(replicas._store.high_watermark(replica.id))
    await real(replicas, replica)


@_rule("divergence is checked before a fetch counts", LeaderEpochs, "diverging")
def _(real, epochs, last_epoch, fetch_offset, end_offset):
    return real(epochs, last_epoch, fetch_offset, end_offset) if fetch_offset > end_offset else None


@_rule("one that is leaving the ISR still counts", Isr, "_recount")
def _(real, isr):
    counted = isr.proposal or (*isr.registration.isr, *isr._joining)
    isr._awaited = [progress for each, progress in isr.followers.items() if each in counted]


@_rule("one that is proposed for the ISR counts already", Isr, "_recount")
def _(real, isr):
    isr._awaited = [each for n, each in isr.followers.items() if n in isr.registration.isr]


@_rule("a joiner must reach the start of the epoch", Isr, "_holds_all_committed")
def _(real, isr, progress, high_watermark):
    return progress.end_offset >= high_watermark


@_rule("a proposal names the broker's epoch", isr_changes, "_may_join")
def _(real, image, broker_id, epoch):
    return image.is_active(broker_id)


@_rule("nothing is committed below min.insync.replicas", Isr, "is_too_small")
def _(real, isr, min_isr):
    return False


@_rule("a replica that stopped uncleanly is not trusted", elections, "without_broker")
def _(real, *arguments, clean):
    return real(*arguments, clean=True)


@_rule("a reply to an ended role is dropped", Fetcher, "remove")
def _(real, fetcher, follower):
    pass


@_rule("a reply to an earlier epoch's fetch is dropped", Fetcher, "_asker")
def _(real, fetcher, key):
    return fetcher._active.get(key)


@_rule("a deposed leader fails the writes that wait", Leader, "committed")
async def _(real, leader, end_offset, timeout_ms, patient=False):
    done = lambda: leader.ended or leader.high_watermark >= end_offset  # noqa: E731
    await leader._around.clock.until(done, leader.changed)


@_rule("a retry is recognised", ProducerStates, "check")
def _(real, producers, header):
    return None


@_rule("a retry waits as the original does", Log, "append")
def _(real, log, *arguments):
    appended = real(log, *arguments)
    return appended._replace(end_offset=0) if appended.is_duplicate else appended


# Disks


@_rule("a failed fsync is never retried", Log, "_flush")
async def _(real, log, *arguments, **options):
    try:
        await real(log, *arguments, **options)
    except Fatal:
        await real(log, *arguments, **options)


@_rule("a stop is marked clean only if all was flushed", Broker, "_close_logs")
async def _(real, broker):
    try:
        await real(broker)
    finally:
        broker._runtime.disk.capacity = None
        await broker._store.mark_clean_shutdown(broker.lifecycle.epoch)


@_rule("a new file's name is synced with it", Log, "_sync_names")
async def _(real, log):
    if log._essential or not log._synced_once:
        await real(log)


# Transactions


@_rule("a transaction's first batch is verified", Permits, "check")
def _(real, permits, leader, producer):
    pass


@_rule("a marker voids a verification", Verifier, "marked")
def _(real, verifier, leader, marker):
    pass


@_rule("the end of a transaction raises the epoch", commands, "end")
def _(real, *arguments, commits, raises_epoch):
    return real(*arguments, commits=commits, raises_epoch=False)


@_rule("a marker from before this epoch is refused", ProducerStates, "check_marker")
def _(real, producers, marker):
    real(producers, marker._replace(raises_epoch=False))


@_rule("a coordinator answers only what is committed", driver.ShardDriver, "committed")
async def _(real, shard):
    pass


@_rule("the stable offset waits until a marker is committed", ProducerStates, "stable_offset")
def _(real, producers, high_watermark):
    producers._ending = None
    return real(producers, high_watermark)


@_rule("aborted transactions are saved before a snapshot", Snapshots, "_save_aborted")
async def _(real, snapshots, segment):
    pass


# Groups


@_rule(
    "a group's coordinator answers only what is committed", group_driver.ShardDriver, "committed"
)
async def _(real, shard):
    pass


@_rule("no offset expires during a rebalance", expiry, "_is_settled")
def _(real, group):
    return True


@_rule("an aborted offset does not count", StoredGroups, "replay_marker")
def _(real, groups, commits, origin):
    real(groups, True, origin)


@_rule("a pending offset is unstable", offsets, "fetch")
def _(real, *arguments, stable):
    return real(*arguments, stable=False)


# Compaction


@_rule("the cleaner stops at the last stable offset", cleaner, "find_dirt")
def _(real, log, stable_offset, now_ms):
    return real(log, log.end_offset, now_ms)


@_rule("an aborted record supersedes none", Compaction, "_is_aborted")
def _(real, compaction, header):
    return False


@_rule("a marker outlives its transaction's records", Compaction, "_clean_marker")
def _(real, compaction, header, batch):
    compaction._unmarked.clear()
    return real(compaction, header, batch)


@_rule("compaction keeps the start of each leader epoch", Compaction, "_must_leave_a_trace")
def _(real, compaction, header):
    compaction._leader_epoch = header.leader_epoch
    return real(compaction, header)


@_rule("a swap carries aborted transactions over", passes, "_swap")
async def _(real, log, group, cleaned, new, aborted):
    await real(log, group, cleaned, new, TransactionIndex())


@_rule("a swap that was decided is completed", swap, "recover")
async def _(real, disk, directory, files):
    return False


@_rule("tombstones and markers wait for every replica", cleaner.Cleaner, "_purgeable")
async def _(real, own, replica, log):
    return Purgeable(log.cleaned_offset, log.cleaned_offset)


# Links


@_rule("a mirror compares its last batch with the source's", Mirror, "_doubt")
def _(real, mirror):
    mirror._is_verified = True


@_rule("a group's offset is never copied beyond its mirror", link_offsets, "offset_to_copy")
def _(real, theirs, before, ours, end):
    return real(theirs, before, ours, theirs)


@_rule("promotion forgets the source's producers", ProducerStates, "disown")
def _(real, producers):
    for producer_id in producers._open:
        producers._producers[producer_id].epoch = -1
