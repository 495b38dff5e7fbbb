"""Client libraries rebalancing among themselves."""

import threading
from contextlib import ExitStack

import confluent_kafka
import kafka
import pytest

from support.commits import committed_offsets
from support.groups import Consumer, describe
from support.requests import append, create_topic
from support.waiting import wait_until

ALL = {0, 1, 2, 3}


@pytest.fixture
def consumer(broker, wire, group):
    """Start a librdkafka consumer in `group`, on a topic of that name with four partitions."""
    create_topic(wire, group, partitions=len(ALL))
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(Consumer(broker, group, **settings))


def test_eager_members_give_up_everything_and_commit_as_they_do(wire, group, consumer):
    for partition in ALL:
        append(wire, group, b"a", b"b", partition=partition)
    alice = consumer(partition_assignment_strategy="range", auto_commit_interval_ms=600_000)
    wait_until(lambda: alice.poll().received == 8)
    bob = consumer(partition_assignment_strategy="range")
    wait_until(lambda: len(alice.poll().owned) == len(bob.poll().owned) == 2)
    assert alice.revoked == [ALL]
    assert alice.owned | bob.owned == ALL
    assert committed_offsets(wire, group) == {(group, partition): 2 for partition in ALL}

    alice.close()
    wait_until(lambda: bob.poll().owned == ALL)
    assert bob.received == 0


def test_cooperative_members_give_up_only_what_moves(wire, group, consumer):
    alice = consumer(partition_assignment_strategy="cooperative-sticky")
    wait_until(lambda: alice.poll().owned == ALL)
    bob = consumer(partition_assignment_strategy="cooperative-sticky")
    wait_until(lambda: len(alice.poll().owned) == len(bob.poll().owned) == 2)
    assert alice.revoked == [bob.owned]
    assert alice.owned | bob.owned == ALL
    assert describe(wire, group).protocol_data == "cooperative-sticky"


def test_a_static_member_restarts_without_disturbing_the_others(consumer):
    alice = consumer(group_instance_id="alice")
    wait_until(lambda: alice.poll().owned == ALL)
    bob = consumer(group_instance_id="bob")
    wait_until(lambda: len(alice.poll().owned) == len(bob.poll().owned) == 2)
    owned, generation_ends = set(alice.owned), len(bob.revoked)

    alice.close()  # The leader.
    restarted = consumer(group_instance_id="alice")
    wait_until(lambda: bob.poll() and restarted.poll().owned)
    assert restarted.owned == owned
    assert len(bob.poll().revoked) == generation_ends


def test_a_second_process_with_an_instance_id_fences_the_first(consumer):
    first = consumer(group_instance_id="twin")
    wait_until(lambda: first.poll().owned == ALL)
    second = consumer(group_instance_id="twin")
    wait_until(lambda: second.poll().owned == ALL)
    (error, *_) = wait_until(lambda: first.poll().errors)
    assert error.code() == confluent_kafka.KafkaError._FATAL
    assert "fenced" in error.str()


def test_two_libraries_share_a_group(broker, group, consumer):
    owned, done = set(), threading.Event()

    def run_kafka_python():  # Its poll can block until the others have joined.
        client = kafka.KafkaConsumer(
            group,
            bootstrap_servers=broker.bootstrap_servers,
            group_id=group,
            heartbeat_interval_ms=100,
        )
        # Or it joins again when it learns them, and drops an assignment that comes between polls.
        client.partitions_for_topic(group)
        while not done.is_set():
            client.poll(timeout_ms=50)
            now = {each.partition for each in client.assignment()}
            owned.intersection_update(now)
            owned.update(now)
        client.close()

    thread = threading.Thread(target=run_kafka_python)
    thread.start()
    try:
        wait_until(lambda: owned == ALL)
        bob = consumer()
        wait_until(lambda: len(bob.poll().owned) == len(owned) == 2)
        assert bob.owned | owned == ALL
    finally:
        done.set()
        thread.join()
    wait_until(lambda: bob.poll().owned == ALL)
