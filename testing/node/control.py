"""What the kit can ask of a broker. Each method is a command, and refuses by `ApiError`."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from ...broker.broker import Broker
from ...broker.node import Node
from ...kraft.controller.elections import change
from ...kraft.controller.moment import Moment
from ...kraft.metadata.image import MetadataImage, PartitionRegistration
from ...kraft.metadata.records import (
    ClientQuotaRecord,
    ConfigRecord,
    MetadataRecord,
    RemoveAccessControlEntryRecord,
    RemoveTopicRecord,
    RemoveUserScramCredentialRecord,
    UserScramCredentialRecord,
)
from ...kraft.metadata.users import credential_record
from ...protocol.errors import ApiError, Error
from ...protocol.sasl.initial_users import InitialUser
from ...protocol.sasl.scram import MECHANISMS
from ...protocol.settings.resources import ResourceType
from ...runtime.clock import Clock
from ...runtime.state_machine import Outcome
from .network import BlockingNetwork
from .requests import Fault, FaultyRouter

_PATIENCE_MS = 20_000
_POLL_MS = 5


class Control:
    def __init__(
        self,
        node: Node,
        broker: Broker,
        network: BlockingNetwork,
        router: FaultyRouter,
        clock: Clock,
    ) -> None:
        self._node = node
        self._broker = broker
        self._network = network
        self._router = router
        self._clock = clock
        self._first_users: list[UserScramCredentialRecord] | None = None

    # Looking

    async def troubles(self, ids: list[int]) -> list[str]:
        image, quorum = self._node.image, self._node.quorum.state
        found = [f"broker {each} is fenced" for each in ids if not image.is_active(each)]
        if quorum.leader < 0 or quorum.is_blank:
            found.append(f"broker {quorum.node_id} is not in the quorum")
        return found + [
            f"{topic.name}-{index} has only {list(state.isr)} in sync"
            for topic, index, state in image.partitions()
            if len(state.isr) < len(state.replicas)
        ]

    async def has_clients(self) -> bool:
        return self._router.has_clients

    async def leader(self, topic: str, index: int) -> int:
        await self._broker.replicas.settled(_PATIENCE_MS)
        return _partition(self._node.image, topic, index).leader

    async def settle(self, offset: int) -> None:
        """Return once the metadata is applied up to there, and its logs are opened or deleted."""
        await self._node.loader.reached(offset, _PATIENCE_MS)
        await self._broker.replicas.settled(_PATIENCE_MS)

    async def ensure_topic(self, topic: str) -> int:
        """Return how many partitions an internal topic has."""
        if topic not in self._node.image.topics:
            await self._broker.forwarder.auto_create([topic])
        _partition(self._node.image, topic, 0)
        return len(self._node.image.topics[topic].partitions)

    # Faults

    async def block(self, ports: list[int]) -> None:
        self._network.block(ports)

    async def add_fault(self, request: str, **fault: Any) -> None:
        self._router.add(request, Fault(**fault))

    async def end_faults(self) -> None:
        self._network.block(())
        self._router.clear()

    # Work that would wait for its time

    async def rebalance(self, group: str) -> None:
        self._broker.groups.rebalance(group)

    async def apply_retention(self) -> None:
        await self._broker.upkeep.apply_retention()

    async def compact(self, topic: str) -> None:
        _partition(self._node.image, topic, 0)
        deadline_ms = self._clock.monotonic_ms() + _PATIENCE_MS
        for replica in [each for each in self._broker.replicas if each.id.topic == topic]:
            if not replica.config.compacts:
                raise ApiError(
                    Error.INVALID_CONFIG, f"topic {topic!r} is not cleanup.policy=compact"
                )
            # A follower hears what is committed only with the answer to its next fetch.
            end_offset = replica.log.end_offset if replica.log else 0
            while replica.high_watermark < end_offset and self._clock.monotonic_ms() < deadline_ms:
                await self._clock.sleep(_POLL_MS)
            await self._broker.cleaner.clean_now(replica)

    # Decisions. Each returns how far the metadata then reaches, or None unless we are in charge.

    async def delete_everything(self) -> int | None:
        """Groups and transactions go with the internal topics, which come back when needed."""

        def records(image: MetadataImage) -> list[MetadataRecord]:
            settings = [
                ConfigRecord(resource_type=kind, resource_name=name, name=setting, value=None)
                for (kind, name), values in image.configs.items()
                if kind != ResourceType.TOPIC
                for setting in values
            ]
            return [
                *settings,
                *(RemoveTopicRecord(topic_id=each) for each in image.topics_by_id),
                *(RemoveAccessControlEntryRecord(id=each) for each in image.acls.ids.values()),
                *(
                    ClientQuotaRecord(entity=each.entity, key=each.key, remove=True)
                    for each in image.quotas.records()
                ),
            ]

        return await self._decide(records)

    async def set_passwords(self, passwords: dict[str, str]) -> int | None:
        """Leave these users, and those that the settings name, and no others."""
        if self._first_users is None:
            ours = [
                InitialUser(m, *user) for user in passwords.items() for m in MECHANISMS.values()
            ]
            self._first_users = [
                credential_record(each.name, each.mechanism.code, each.credential(os.urandom))
                for each in (*self._node.config.security.initial_users, *ours)
            ]
        wanted = self._first_users

        def records(image: MetadataImage) -> list[MetadataRecord]:
            present = list(image.users.records())
            removed = [
                RemoveUserScramCredentialRecord(name=each.name, mechanism=each.mechanism)
                for each in present
                if each not in wanted
            ]
            return [*removed, *(each for each in wanted if each not in present)]

        return await self._decide(records)

    async def move_leader(self, topic: str, index: int, to: int | None) -> int | None:
        def records(image: MetadataImage) -> list[MetadataRecord]:
            state = _partition(image, topic, index)
            able = sorted(filter(image.is_active, state.isr), key=lambda n: (n <= state.leader, n))
            if (leader := to) is None:
                leader = next((each for each in able if each != state.leader), None)
            if leader is None or leader not in able:
                problem = f"only {sorted(able)} can lead {topic}-{index}, and {state.leader} does"
                raise ApiError(Error.ELIGIBLE_LEADERS_NOT_AVAILABLE, problem)
            return [change(image.topics[topic], index, replace(state, leader=leader))]

        return await self._decide(records)

    async def _decide(
        self, records: Callable[[MetadataImage], Sequence[MetadataRecord]]
    ) -> int | None:
        def decision(at: Moment) -> Outcome[int, MetadataRecord]:
            decided = records(at.image)
            return Outcome(at.next_offset + len(decided), decided)

        try:
            return self._node.controller and await self._node.controller.decide(decision)
        except ApiError as refusal:
            if refusal.code != Error.NOT_CONTROLLER:
                raise
            return None


def _partition(image: MetadataImage, topic: str, index: int) -> PartitionRegistration:
    if (state := image.partition(topic, index)) is None:
        what = f"partition {topic}-{index}" if topic in image.topics else f"topic {topic!r}"
        raise ApiError(Error.UNKNOWN_TOPIC_OR_PARTITION, f"there is no {what}")
    return state
