"""`Cluster.aio`: each method of `Cluster`, with its signature, to `await`."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from .cluster import Cluster
from .waiting import given_up

P = ParamSpec("P")
T = TypeVar("T")


def _in_thread(
    method: Callable[Concatenate[Cluster, P], T],
) -> Callable[Concatenate["AsyncCluster", P], Coroutine[Any, Any, T]]:
    @wraps(method)
    async def call(self: "AsyncCluster", /, *arguments: P.args, **options: P.kwargs) -> T:
        bound = getattr(self._cluster, method.__name__)  # A subclass may have its own.
        token = given_up.set(cancelled := threading.Event())
        try:
            return await asyncio.to_thread(bound, *arguments, **options)
        finally:
            cancelled.set()
            given_up.reset(token)

    return call


class AsyncCluster:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    @property
    def bootstrap_servers(self) -> str:
        return self._cluster.bootstrap_servers

    @property
    def brokers(self) -> list[int]:
        return self._cluster.brokers

    @property
    def is_running(self) -> bool:
        return self._cluster.is_running

    start = _in_thread(Cluster.start)
    close = _in_thread(Cluster.close)
    log = _in_thread(Cluster.log)
    create_topic = _in_thread(Cluster.create_topic)
    topics = _in_thread(Cluster.topics)
    produce = _in_thread(Cluster.produce)
    records = _in_thread(Cluster.records)
    wait_for_records = _in_thread(Cluster.wait_for_records)
    wait_for_group = _in_thread(Cluster.wait_for_group)
    confluent_config = _in_thread(Cluster.confluent_config)
    kafka_python_config = _in_thread(Cluster.kafka_python_config)
    allow = _in_thread(Cluster.allow)
    deny = _in_thread(Cluster.deny)
    leader = _in_thread(Cluster.leader)
    coordinator = _in_thread(Cluster.coordinator)
    move_leader = _in_thread(Cluster.move_leader)
    move_coordinator = _in_thread(Cluster.move_coordinator)
    kill = _in_thread(Cluster.kill)
    stop = _in_thread(Cluster.stop)
    restart = _in_thread(Cluster.restart)
    pause = _in_thread(Cluster.pause)
    resume = _in_thread(Cluster.resume)
    isolate = _in_thread(Cluster.isolate)
    heal = _in_thread(Cluster.heal)
    reset = _in_thread(Cluster.reset)
    fail = _in_thread(Cluster.fail)
    delay = _in_thread(Cluster.delay)
    drop_reply = _in_thread(Cluster.drop_reply)
    rebalance = _in_thread(Cluster.rebalance)
    compact = _in_thread(Cluster.compact)
    apply_retention = _in_thread(Cluster.apply_retention)
