"""One seed's run: a cluster, a workload, and a mix of faults, all drawn from the seed.

The fault model: any number of processes may die, stall or be cut off. But only one host at a time
loses data that it had acknowledged, since Kafka's promise ends where `min.insync.replicas` do.
With an fsync before every acknowledgement a power cut loses none, and may hit all hosts at once.
"""

from random import Random

from .group_workload import SESSION_MS, GroupWorkload
from .link_workload import LinkWorkload
from .mover import TWO_DIRECTORIES, move_replicas, moves_end
from .reassigner import Reassigner
from .tiering import TIERING, TieredWorkload, store_fault
from .transaction_workload import TransactionWorkload
from .voter_changes import change_voters
from .workload import Workload
from .world import (
    COMBINED,
    HEARTBEATS,
    MARKERS,
    PROPOSALS,
    QUORUM,
    REPLICATION,
    VERIFICATION,
    World,
)

FAULTY_SECONDS = 15
_LAYOUTS = (
    *[(COMBINED,) * 3] * 5,
    (COMBINED,) * 3 + ("broker",),
    ("controller",) * 3 + ("broker",) * 3,
    (COMBINED,) * 3 + ("controller",) * 2,
)
_WORKLOADS = (
    *[[Workload]] * 3,
    *[[TransactionWorkload]] * 4,
    *[[GroupWorkload]] * 2,
    [Workload, TransactionWorkload, GroupWorkload],
)
_EVENTS = {"uploads": 0.2, "reassignments": 0.2, "voter changes": 0.15}
# Short, so that a run sees many of each.
_TIMEOUTS = {
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 2000,
    "controller.quorum.election.timeout.ms": 500,
    "controller.quorum.fetch.timeout.ms": 1200,
    "controller.quorum.request.timeout.ms": 1000,
    "controller.quorum.retry.backoff.ms": 60,
    "replica.lag.time.max.ms": 1200,
    "replica.socket.timeout.ms": 1500,
    "replica.high.watermark.checkpoint.interval.ms": 1000,
    "request.timeout.ms": 1500,
    "log.retention.check.interval.ms": 1500,
    "log.initial.task.delay.ms": 0,
    "log.flush.offset.checkpoint.interval.ms": 2000,
    "leader.imbalance.check.interval.seconds": 5,
    "log.roll.ms": 1500,
    "log.cleaner.backoff.ms": 700,
    "log.cleaner.min.cleanable.ratio": 0.1,
    "log.cleaner.delete.retention.ms": 2000,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": SESSION_MS,
    "group.consumer.min.session.timeout.ms": SESSION_MS,
    "group.consumer.session.timeout.ms": SESSION_MS,
    "group.consumer.min.heartbeat.interval.ms": 250,
    "group.consumer.heartbeat.interval.ms": 250,
    "group.consumer.assignment.interval.ms": 200,
}
_SNAPSHOTS = {
    "metadata.log.max.record.bytes.between.snapshots": 500,
    "metadata.log.segment.ms": 500,
    "metadata.max.retention.bytes": 0,
    "controller.quorum.fetch.snapshot.max.bytes": 700,
}
_PROMPT_FAULTS = {
    f"_fault_{kind}"
    for kind in [
        "kill",
        "kill_all",
        "stop",
        "wipe",
        "failing_fsync",
        "failing_writes",
        "full_disk",
        "reset_connections",
        "step_clock",
    ]
}
_FEW_KEYS_A_PASS = {"log.cleaner.dedupe.buffer.size": 800}
_SMALL_FETCHES = {"controller.quorum.fetch.max.bytes": 1, "replica.fetch.max.bytes": 200}


def events_of(seed):
    """What goes on beside the workload and the faults. About half of the seeds have none."""
    random = Random(f"events {seed}")
    events = {name for name, chance in _EVENTS.items() if random.random() < chance}
    return events - {"uploads"} | {"link"} if seed % 10 == 7 else events


def run_seed(seed, events=None):
    """Return the world as the run left it."""
    random = Random(f"plan {seed}")
    flushes = random.random() < 0.3
    settings = _TIMEOUTS | ({"log.flush.interval.messages": 1} if flushes else {})
    for extra in _SNAPSHOTS, _SMALL_FETCHES, _FEW_KEYS_A_PASS:
        settings |= extra if random.random() < 0.4 else {}
    moves = seed % 5 == 4
    settings |= TWO_DIRECTORIES if moves else {}
    events = events_of(seed) if events is None else events
    settings |= TIERING if "uploads" in events else {}
    world = World(seed, random.choice(_LAYOUTS), settings)
    world.excused = ["Input/output error", "No space left on device"]
    world.network.latency_ms = random.choice([1, 1, 10, 40])
    for host in world.hosts.values():
        host.disk.sync_ms = random.choice([1, 5, 60])
        host.disk.cold_reads = random.choice([0, 0, 0.2])

    async def story(world):
        faults = Faults(world, random, flushes, has_store="uploads" in events)
        if early := random.random() < 0.2:  # While the cluster is still being founded.
            faults.start(world.hosts.values())
        await (world.heal() if not early else faults.run(1.5))
        await world.heal()
        # One at a time, mostly: a run is then quick, and there are more of them.
        kinds = random.choice(_WORKLOADS)
        kinds = [LinkWorkload] if "link" in events else kinds
        kinds = [TieredWorkload, *kinds[1:]] if "uploads" in events else kinds
        kinds = [Reassigner, *kinds] if "reassignments" in events else kinds
        workloads = [kind(world) for kind in kinds]
        brokers = [host.id for host in world.brokers]
        for workload in workloads:
            await workload.start(*(random.sample(brokers, 3) for _ in range(2)))
        if moves:
            world.spawn(move_replicas(world, FAULTY_SECONDS))
        if "voter changes" in events:
            world.spawn(change_voters(world, FAULTY_SECONDS))
        await faults.run(FAULTY_SECONDS)
        if _SMALL_FETCHES.items() <= settings.items():
            # With a slow fsync for each batch, a follower copies less than the workloads write.
            for host in world.hosts.values():
                host.disk.sync_ms = min(host.disk.sync_ms, 5)
        await world.heal()
        for workload in workloads:
            await workload.stop()
        if moves:
            await moves_end(world)
        await world.copies_agree()
        world.client.hang_up()
        for workload in workloads:
            await workload.check()

    try:
        world.run(story)
    except Exception as error:
        error.add_note(
            f'Replay it with: make test ARGS="tests/simulation -s -k replay --seed {seed}"'
        )
        raise
    return world


class Faults:
    def __init__(self, world, random, flushes, *, has_store):
        self._world, self._random, self._flushes = world, random, flushes
        kinds = [name for name in vars(Faults) if name.startswith("_fault_")]
        # Each seed has its own few kinds. All of them at once would crowd out the rare sequences.
        self._kinds = random.sample(kinds, random.randint(2, 6))
        self._kinds += ["_trouble_store"] * has_store
        world.may_delay = not set(self._kinds) <= _PROMPT_FAULTS
        self._pace = random.choice([0.4, 0.8, 1.5])
        self._undoing = []

    def start(self, hosts):
        for host in hosts:
            if not host.is_up:
                self._world.note(f"start node {host.id}")
                host.start()

    async def run(self, seconds):
        world, random = self._world, self._random
        end = world.loop.time() + seconds
        while world.loop.time() < end:
            await world.sleep(random.expovariate(1 / self._pace))
            self.start(host for host in world.hosts.values() if host.last_words)
            if world.recovering and world.is_whole() and not self._sync_will_fail():
                world.recovering.clear()
            kind, host = random.choice(self._kinds), self._victim()
            if (undo := getattr(self, kind)(host)) is not None:
                kind = kind.removeprefix("_fault").lstrip("_")
                world.note(f"FAULT {kind}: node {host.id}")
                world.seen[kind] += 1
                delay = random.choice([0.05, 0.5, 2, 5]) * random.uniform(0.2, 1)
                self._undoing.append(world.loop.call_later(delay, undo))
        for timer in self._undoing:
            timer.cancel()

    def _victim(self):
        """Leaders are the interesting ones."""
        world = self._world
        leaders = [world.controller(), *(p.leader for _, p in world.oracle.partitions.values())]
        return world[self._random.choice([*world.hosts, *(n for n in leaders if n in world.hosts)])]

    def _other_than(self, host):
        return self._random.choice(
            [each for each in self._world.hosts.values() if each is not host]
        )

    def _sync_will_fail(self):
        return any(host.disk.failing_sync is not None for host in self._world.hosts.values())

    def _may_lose_data(self, host):
        if self._world.recovering - {host}:
            return False
        self._world.recovering.add(host)
        return True

    def _restart(self, *hosts):
        return lambda: self.start(hosts)

    def _release(self, holds):
        return lambda: self._world.network.release(*holds)

    # Each returns what undoes it, or None if it may not happen now.

    def _fault_kill(self, host):
        host.kill()
        return self._restart(host)

    def _fault_kill_all(self, host):
        for each in self._world.hosts.values():
            each.kill()
        return self._restart(*self._world.hosts.values())

    def _fault_stop(self, host):
        host.stop()

        def start_once_stopped():
            self._world.loop.call_later(0.5, self._restart(host))

        return start_once_stopped

    def _fault_pause(self, host):
        if host.is_up:
            host.process.pause()
            return host.process.resume
        return None

    def _fault_power_cut(self, host):
        if self._flushes or self._may_lose_data(host):
            host.cut_power()
            return self._restart(host)
        return None

    def _fault_blackout(self, host):
        """Every host loses power if that loses nothing. Otherwise one does, and the rest crash."""
        if self._fault_power_cut(host) is None:
            return None
        for each in self._world.hosts.values():
            each.cut_power() if self._flushes else each.kill()
        return self._restart(*self._world.hosts.values())

    def _fault_wipe(self, host):
        # A disk is replaced only once the others have what it held, so that a majority remains.
        if self._world.is_whole() and self._may_lose_data(host):
            host.wipe()
            return self._restart(host)
        return None

    def _fault_failing_fsync(self, host):
        if self._may_lose_data(host):
            host.disk.failing_sync = ""
            return lambda: setattr(host.disk, "failing_sync", None)
        return None

    def _fault_failing_writes(self, host):
        host.disk.failing_writes = self._random.randint(1, 3)
        return lambda: None

    def _fault_full_disk(self, host):
        host.disk.fill(reserve_too=self._random.random() < 0.3)
        return lambda: setattr(host.disk, "capacity", None)

    def _fault_isolate(self, host):
        return self._release(self._world.isolate(host.id))

    def _fault_cut_link(self, host):
        return self._release(self._world.cut(host.id, self._other_than(host).id))

    def _fault_cut_one_way(self, host):
        ends = [host.name, self._random.choice([None, self._other_than(host).name])]
        self._random.shuffle(ends)
        return self._release([self._world.network.hold(*ends)])

    def _fault_delay_one_purpose(self, host):
        purpose = self._random.choice(
            [REPLICATION, QUORUM, PROPOSALS, HEARTBEATS, MARKERS, VERIFICATION]
        )
        return self._release(self._world.isolate(host.id, purpose))

    def _fault_slow_network(self, host):
        self._world.network.spikes = 0.1
        return lambda: setattr(self._world.network, "spikes", 0)

    def _fault_reset_connections(self, host):
        network = self._world.network
        for end in [each for each in network.ends if each.host == host.name]:
            if self._random.random() < 0.5:
                network.reset(end)
        return lambda: None

    def _trouble_store(self, host):
        return store_fault(self._world, self._random, host)

    def _fault_step_clock(self, host):
        host.clock.offset_ms = self._random.randint(-1_800_000, 1_800_000)
        return lambda: None
