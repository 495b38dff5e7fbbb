"""A broker with many logs neither waits for the disk once for each, nor looks at all for one."""

from unittest.mock import patch

from ottla.replication.leader import Leader
from support.simulator.host import DATA, MORE_DATA
from support.simulator.mover import TWO_DIRECTORIES
from support.simulator.scenarios import Partition, scenario
from support.simulator.world import COMBINED

LOGS = 40


def watch_overlap(disk, operation):
    """Return a list that gets, as each such operation begins, how many are under way."""
    real, running, counts = getattr(disk, operation), [], []

    async def watched(*arguments):
        running.append(arguments)
        counts.append(len(running))
        try:
            return await real(*arguments)
        finally:
            running.remove(arguments)

    setattr(disk, operation, watched)
    return counts


@scenario(roles=(COMBINED,), settings=TWO_DIRECTORIES)
async def test_logs_that_are_made_together_are_spread_evenly(world):
    made = watch_overlap(world[1].disk, "make_directory")
    await world.client.create_topic("t", *[(1,)] * LOGS)

    assert max(made) > 4
    for folder in DATA, MORE_DATA:
        assert sum(name.startswith("t-") for name in world[1].disk.find(folder).entries) == LOGS / 2


@scenario()
async def test_logs_are_flushed_together_and_opened_together(world):
    await world.client.create_topic("t", *[(1, 2, 3)] * LOGS, via=1)
    topic_id, client = world[1].replica("t").topic_id, world.client
    for index in range(LOGS):
        assert not (await client.produce(1, topic_id, index, client.batch(b"a"))).error_code

    flushed = watch_overlap(world[2].disk, "sync_inode")
    await world.stop(2)
    assert max(flushed) > 4

    for _ in "after that clean stop", "after a crash":
        opened = watch_overlap(world[2].disk, "listing")
        await world.heal()
        assert max(opened) > 4
        assert all(world.values_on(2, "t", index) == [b"a"] for index in range(LOGS))
        world[2].kill()


@scenario()
async def test_a_write_is_copied_without_a_look_at_the_idle_partitions(world):
    await world.client.create_topic("idle", *[(1, 2, 3)] * LOGS, via=1)
    t = await Partition.create(world)
    await world.sleep(60)  # Far longer than a follower may go unheard.
    with patch.object(Leader, "check_follower", autospec=True) as looks:
        await t.write(*[b"a"] * 20)

    # Each follower may just then be due to be heard again, in the two passes of one fetch.
    assert sum(call.args[0].id.topic == "idle" for call in looks.call_args_list) <= 4 * LOGS
    for follower in world[1].replica("idle").leader.isr.followers.values():
        assert world[1].clock.monotonic_ms() - follower.caught_up_ms < 5000
