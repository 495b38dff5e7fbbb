"""Partitions that rest in a follower's session, when others fetch in that follower's name."""

from ottla.protocol.messages.fetch import FetchPartition, FetchRequest, FetchTopic, ReplicaState
from support.simulator.scenarios import Partition, scenario
from support.simulator.world import REPLICATION


async def fetch_as_node_2(world, t, offset, session_epoch=-1):
    epoch = world[1].replica("t").leader.isr.followers[2].broker_epoch
    asked = FetchPartition(
        partition=0, fetch_offset=offset, log_start_offset=0, partition_max_bytes=1000
    )
    request = FetchRequest(
        replica_state=ReplicaState(replica_id=2, replica_epoch=epoch),
        max_wait_ms=0,
        min_bytes=1,
        session_epoch=session_epoch,
        topics=[FetchTopic(topic_id=t.topic_id, partitions=[asked])],
    )
    assert not (await world.client.ask(1, request)).responses[0].partitions[0].error_code


@scenario()
async def test_a_follower_rests_in_one_session_however_many_bear_its_name(world):
    t = await Partition.create(world, (1, 2))
    for _ in range(20):
        await fetch_as_node_2(world, t, 0, session_epoch=0)
    assert len(world[1].replica("t").leader.changed.waiters) == 1
    await t.write(b"a", timeout_ms=100)


@scenario(settings={"replica.lag.time.max.ms": 600_000})
async def test_a_fetch_that_comes_late_holds_up_a_write_only_until_the_next(world):
    t = await Partition.create(world)
    holds = world.cut(1, 3, REPLICATION)
    write = world.spawn(t.write(b"a"))
    await world.sleep(1)
    await fetch_as_node_2(world, t, 0)
    world.network.release(*holds)
    await world.until(write.done, "the write", seconds=2)
