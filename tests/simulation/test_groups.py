"""The known ways in which a group loses its offsets, or gets one that never was."""

from ottla.protocol.errors import Error
from support.simulator.group_workload import GROUP_ID, TOPIC, ClassicMember
from support.simulator.producer import TransactionalProducer
from support.simulator.scenarios import Partition, scenario
from support.simulator.world import REPLICATION

WEEK_MS = 7 * 86_400_000


async def topic_and_coordinator(world):
    """Broker 1 is the coordinator."""
    await Partition.create(world, name="__consumer_offsets")
    return await Partition.create(world, (2, 3), name=TOPIC)


@scenario("a group's coordinator answers only what is committed")
async def test_an_offset_that_a_failover_takes_back_is_never_served(world):
    t, client = await topic_and_coordinator(world), world.client
    assert await client.commit_offset("g", t.topic_id, 0, 5) == Error.NONE
    world.isolate(1, REPLICATION)
    doomed = world.spawn(client.commit_offset("g", t.topic_id, 0, 9, timeout_ms=9000))
    await world.sleep(1)
    assert await client.fetch_offset("g", TOPIC, timeout_ms=9000) == Error.NOT_COORDINATOR
    assert await doomed == Error.COORDINATOR_NOT_AVAILABLE
    world[1].kill()
    assert await client.stable_offset("g", TOPIC) == 5


@scenario()
async def test_a_reply_waits_while_too_few_replicas_are_in_sync_for_a_moment(world):
    """librdkafka never asks again after NOT_COORDINATOR, and so never starts on the partition."""
    t, client = await topic_and_coordinator(world), world.client
    assert await client.commit_offset("g", t.topic_id, 0, 5) == Error.NONE
    await world.stop(3)
    world.isolate(1, REPLICATION)
    commit = world.spawn(client.commit_offset("g", t.topic_id, 0, 9, timeout_ms=9000))
    await world.sleep(0.1)
    fetch = world.spawn(client.fetch_offset("g", TOPIC, timeout_ms=9000))
    await world.stop(2)
    assert world.partition("__consumer_offsets").isr == (1,)
    await world.sleep(1)
    await world.heal()
    assert (await commit, await fetch) == (Error.NONE, 9)


@scenario()
async def test_an_offset_stays_pending_across_a_failover_and_counts_once_committed(world):
    t, client = await topic_and_coordinator(world), world.client
    await client.commit_offset("g", t.topic_id, 0, 5)
    producer = await TransactionalProducer(world, "p").init()
    await producer.commit_offset("g", TOPIC, 9)
    await world.stop(1)
    await client.coordinator(0, "g")
    client.forget_coordinators()
    assert await client.fetch_offset("g", TOPIC) == 5
    assert await client.fetch_offset("g", TOPIC, stable=True) is Error.UNSTABLE_OFFSET_COMMIT
    await producer.end(commit=True)
    assert await client.stable_offset("g", TOPIC) == 9


@scenario(
    "no offset expires during a rebalance",
    settings={
        "offsets.retention.check.interval.ms": 100,
        "group.min.session.timeout.ms": 1000,
        "group.initial.rebalance.delay.ms": 500,
    },
)
async def test_offsets_outlast_a_rebalance_in_which_nobody_seems_to_read_their_topic(world):
    t, client = await topic_and_coordinator(world), world.client
    await client.commit_offset(GROUP_ID, t.topic_id, 0, 5)
    reader, successor, other = (ClassicMember(client, name, t.topic_id) for name in "abc")
    other.topics = ["another"]

    async def rejoin(*members):
        async def keep_up(member):
            while len({each.epoch for each in members}) > 1 or not member.epoch:
                await member.step()

        for each in [world.spawn(keep_up(member)) for member in members]:
            await each

    await rejoin(reader, other)
    world[1].clock.offset_ms = 2 * WEEK_MS
    await reader.leave()
    await world.sleep(0.5)
    await successor.step()  # Its id holds the rebalance open.
    await rejoin(successor, other)
    assert successor.owned
    assert await client.stable_offset(GROUP_ID, TOPIC) == 5
