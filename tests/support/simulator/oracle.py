"""Watches from outside, keeps its own record of what is committed, and checks the invariants.

It looks whenever the clock is about to move, and just before a process dies.
"""

import json

from ottla.protocol.codec import decode
from ottla.protocol.frames import read_request_header, read_response, skip_header_tags
from ottla.protocol.messages.vote import VoteRequest, VoteResponse

from .host import DATA, METADATA


class CommittedLog:
    """What anyone has ever held to be committed. It only grows."""

    def __init__(self, directory):
        self.directory = directory
        self.end_offset = 0
        self.batches = {}  # The leader epoch and checksum, by base offset.
        self.open_transactions = {}  # Where each starts, by its producer's id.

    def take(self, host, start_offset, end_offset, *, compacted=False):
        for header, _ in host.batches(self.directory, from_offset=start_offset):
            if header.base_offset < end_offset:
                # Compaction changes what is in a batch, and nothing of where it came from.
                origin = header.last_offset, header.producer_id, header.base_sequence
                identity = header.leader_epoch, origin if compacted else header.crc
                is_new = header.base_offset >= self.end_offset
                known = self.batches.get(header.base_offset, identity if is_new else None)
                assert known == identity, (
                    f"node {host.id} has another batch than the committed one at offset "
                    f"{header.base_offset} of {self.directory}"
                )
                self.batches[header.base_offset] = identity
                if is_new and header.is_control:
                    self.open_transactions.pop(header.producer_id, None)
                elif is_new and header.is_transactional:
                    self.open_transactions.setdefault(header.producer_id, header.base_offset)
        self.end_offset = max(self.end_offset, end_offset)


class Oracle:
    def __init__(self, world):
        self.metadata = CommittedLog(METADATA)
        self.logs = {}  # By topic id and partition.
        self.partitions = {}  # As of the newest metadata that any node has applied.
        self.brokers = {}
        self.may_lose_records = False
        self._world = world
        self._image_offset = 0
        self._leaders = {}
        self._votes = {}
        self._stored_epochs = {}
        self._last_isr = {}  # At the last look: each leader's partition epoch, and if enough.
        self._seen = {}  # How far each log or role was committed at the last look.
        world.network.on_answer[VoteRequest.KEY] = self._check_vote

    def look(self):
        for host in self._world.hosts.values():
            if (loader := getattr(host.node, "loader", None)) is not None:
                self._look_at_quorum(host, host.node.quorum)
                if loader.offset > self._image_offset:
                    self._take_image(loader)
        for host in () if self.may_lose_records else self._world.hosts.values():
            if (replicas := getattr(host.node and host.node.broker, "replicas", None)) is not None:
                for replica in replicas._replicas.values():
                    role = replica.leader or replica.follower
                    if role is not None and self._seen.get(role) != role.high_watermark:
                        self._look_at_replica(host, replica, role)
                    if replica.leader is not None:
                        epoch = replica.registration.partition_epoch
                        self._last_isr[role] = epoch, _has_enough_in_sync(replica)

    # The quorum

    def _look_at_quorum(self, host, quorum):
        term, committed = quorum.term, quorum.committed_offset
        file = host.disk.find(DATA / METADATA / "quorum-state", durable=True)
        if file is not None and file not in self._seen:
            self._seen[file], epoch = None, json.loads(file.durable)["leaderEpoch"]
            disk = host.id, host.wipes
            assert epoch >= self._stored_epochs.get(disk, 0), "a stored epoch has fallen"
            self._stored_epochs[disk] = epoch
        if term is not None and term not in self._seen:
            self._seen[term] = None
            assert self._leaders.setdefault(term.epoch, term) is term, (
                f"epoch {term.epoch} of the quorum has had two leaders"
            )
            last = self.metadata.batches.get(max(self.metadata.batches, default=0), (0,))[0]
            assert term.epoch < last or term.start_offset >= self.metadata.end_offset, (
                f"node {host.id} leads the quorum without all that is committed"
            )
        if (before := self._seen.get(quorum, 0)) == committed:
            return
        self._seen[quorum] = committed
        is_news = committed > self.metadata.end_offset
        assert not is_news or term is None or committed > term.start_offset, (
            "records of an earlier epoch were committed by counting their copies"
        )
        self.metadata.take(host, max(before, quorum.log.records.start_offset), committed)
        if is_news:
            voters = [self._world.hosts[each] for each in quorum.state.voters]
            holders = sum(self._has_on_disk(each, committed) for each in voters)
            assert 2 * holders > len(voters), f"offset {committed} is on no majority of disks"

    def _has_on_disk(self, host, end_offset):
        folder = host.disk.find(DATA / METADATA, durable=True)
        names = folder.durable if folder else ()
        if any(int(n[:20]) >= end_offset for n in names if n.endswith(".checkpoint")):
            return True
        last = host.batches(METADATA, durable=True, from_offset=end_offset - 1)[:1]
        if (
            last
            and self.metadata.batches.get(last[0][0].base_offset, (0,))[0]
            == last[0][0].leader_epoch
        ):
            return True
        # It may have acknowledged that, and then been wiped.
        return host.wipes > 0 and host in self._world.recovering

    def _check_vote(self, host_name, request_frame, response_frame):
        header = read_request_header(request_frame)
        start = skip_header_tags(request_frame, header.end)
        ballot = decode(VoteRequest, header.version, request_frame, start).topics[0].partitions[0]
        response = read_response(VoteResponse, header.version, response_frame)[1]
        if (
            response.error_code
            or ballot.pre_vote
            or not response.topics[0].partitions[0].vote_granted
        ):
            return
        host = next(each for each in self._world.hosts.values() if each.name == host_name)
        key = host.id, ballot.replica_epoch
        if self._votes.setdefault(key, ballot.replica_id) != ballot.replica_id:
            self._world.fail(AssertionError(f"node {host.id} voted twice in epoch {key[1]}"))
        file = host.disk.find(DATA / METADATA / "quorum-state", durable=True)
        stored = json.loads(file.durable) if file else {"leaderEpoch": -1}
        if stored["leaderEpoch"] <= key[1] and stored.get("votedId") != ballot.replica_id:
            self._world.fail(AssertionError(f"node {host.id} sent a vote that is not on its disk"))

    def _take_image(self, loader):
        self._image_offset, self.brokers = loader.offset, dict(loader.image.brokers)
        newest = {(t.id, index): (t.name, p) for t, index, p in loader.image.partitions()}
        before, self.partitions = self.partitions, newest
        for key, (name, partition) in newest.items():
            _, old = before.get(key, (name, partition))
            assert partition.leader_epoch >= old.leader_epoch, "a leader epoch has fallen"
            assert partition.leader == old.leader or partition.leader_epoch > old.leader_epoch
            if partition is not old and not self.may_lose_records:
                self._check_trusted(key)

    # Partitions

    def _look_at_replica(self, host, replica, role):
        key, watermark = (replica.topic_id, replica.id.partition), role.high_watermark
        before, self._seen[role] = self._seen.get(role), watermark
        assert watermark <= role.log.end_offset, "a high watermark is past the end of its log"
        committed = self.logs.setdefault(key, CommittedLog(str(replica.id)))
        grows = watermark > committed.end_offset
        if grows and before is not None and role is replica.leader:
            epoch, had_enough = self._last_isr[role]
            # One instant can bring two changes, and the ISR between them is never seen.
            missed_one = replica.registration.partition_epoch > epoch + 1
            enough = _has_enough_in_sync(replica) or had_enough or missed_one
            assert enough, "committed with too few in sync"
        start = max(min(before or 0, watermark), role.log.start_offset)
        committed.take(host, start, watermark, compacted=replica.config.compacts)
        self._check_stable(host, replica, committed)
        if grows:
            self._check_trusted(key)

    def _check_stable(self, host, replica, committed):
        """Neither readers nor the cleaner may pass a transaction that this log has not ended."""
        passed = max(replica.log.stable_offset(replica.high_watermark), replica.log.cleaned_offset)
        for producer_id, start in committed.open_transactions.items():
            if replica.log.start_offset <= start < passed:
                later = [each for each, _ in host.batches(committed.directory, from_offset=start)]
                assert any(each.is_control and each.producer_id == producer_id for each in later), (
                    f"node {host.id} takes {replica.id} for stable up to offset {passed}, though a "
                    f"transaction is open from {start}"
                )

    def _check_trusted(self, key):
        """Every replica that could be elected holds all that is committed."""
        if key not in self.partitions or key not in self.logs:
            return
        (name, partition), committed = self.partitions[key], self.logs[key]
        for host in map(self._world.hosts.get, (*partition.isr, *partition.elr)):
            replica = host.replica(name, key[1])
            if (
                replica is not None
                and replica.log is not None
                and replica.topic_id == key[0]
                and host.node.broker.lifecycle.epoch == self.brokers[host.id].epoch
            ):
                assert replica.log.end_offset >= committed.end_offset, (
                    f"node {host.id} could be elected for {replica.id}, yet ends at offset "
                    f"{replica.log.end_offset}, and {committed.end_offset} are committed"
                )


def _has_enough_in_sync(replica):
    state = replica.registration
    return len(state.isr) >= min(replica.config.min_insync_replicas, len(state.replicas))
