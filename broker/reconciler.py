"""Carries each change in committed metadata to the parts of the broker that it concerns."""

import logging
from dataclasses import replace

from ..groups.coordinator import GroupCoordinator
from ..kraft.metadata.image import Changes, MetadataImage, Topic
from ..protocol.settings.layers import Settings
from ..protocol.settings.resources import ResourceType
from ..protocol.topics import GROUP_METADATA_TOPIC, TRANSACTION_STATE_TOPIC, TopicPartition
from ..replication.coordinator_log import CoordinatorLog
from ..replication.leader import Leader
from ..replication.links.links import Links
from ..replication.replicas import Replicas
from ..replication.tiering import Tiering
from ..runtime.clock import Clock
from ..storage.config import LogConfig
from ..transactions.coordinator import TransactionCoordinator
from .config import NodeConfig
from .names import has_no_effect

logger = logging.getLogger(__name__)


class Reconciler:
    def __init__(
        self,
        config: NodeConfig,
        settings: Settings,
        image: MetadataImage,
        replicas: Replicas,
        groups: GroupCoordinator,
        transactions: TransactionCoordinator,
        links: Links,
        tiering: Tiering,
        clock: Clock,
    ) -> None:
        self._config = config
        self._settings = settings
        self._image = image
        self._replicas = replicas
        self._groups = groups
        self._transactions = transactions
        self._links = links
        self._tiering = tiering
        self._clock = clock
        self._default_config = LogConfig.of(settings.topic_values({}))
        self._live_settings: dict[str, str] = {}
        replicas.on_role_change = self._role_changed

    def apply(self, changes: Changes) -> None:
        image = self._image
        for topic in changes.removed_topics:
            self._replicas.remove(topic)
        if changes.removed_topics:
            self._groups.topics_removed(changes.removed_topics)
            self._tiering.topics_removed(changes.removed_topics)
        if changes.broker_configs:
            self._settings.layers = image.settings(self._config.node_id, self._config.static).layers
            self._default_config = LogConfig.of(self._settings.topic_values({}))
            self._report_useless_settings()
        for topic_id in image.topics_by_id if changes.broker_configs else changes.topics:
            topic = image.topics_by_id[topic_id]
            self._replicas.update(topic, self._log_config(topic))
        self._links.review()

    def _report_useless_settings(self) -> None:
        """As in Kafka, a live change is taken whatever its name. Say when it does nothing."""
        before, self._live_settings = self._live_settings, {}
        for resource in "", str(self._config.node_id):
            self._live_settings |= self._image.config(ResourceType.BROKER, resource)
        changed = (name for name, it in self._live_settings.items() if before.get(name) != it)
        if unused := [name for name in changed if has_no_effect(name)]:
            logger.warning("These settings have no effect in Ottla: %.1000s", ascii(unused)[1:-1])

    def _log_config(self, topic: Topic) -> LogConfig:
        config = self._default_config
        if overrides := self._image.config(ResourceType.TOPIC, topic.name):
            config = LogConfig.of(self._settings.topic_values(overrides))
        if self._image.links.is_mirror(topic.id):  # It starts where its source does.
            return replace(config, is_mirror=True, retention_ms=-1, retention_bytes=-1)
        return config

    def _role_changed(self, partition: TopicPartition, leader: Leader | None) -> None:
        topic, index = partition
        self._links.review()
        if leader is None:
            if topic == GROUP_METADATA_TOPIC:
                self._groups.resign(index)
            elif topic == TRANSACTION_STATE_TOPIC:
                self._transactions.resign(index)
        elif topic == GROUP_METADATA_TOPIC:
            self._groups.lead(index, self._log_of(leader), leader.log.start_offset)
        elif topic == TRANSACTION_STATE_TOPIC:
            log = self._log_of(leader)
            self._transactions.lead(index, leader.epoch, log, leader.log.start_offset)

    def _log_of(self, leader: Leader) -> CoordinatorLog:
        # A transaction whose record could no longer be written could never end.
        any_size = leader.id.topic == TRANSACTION_STATE_TOPIC
        timeout_ms = self._settings["offsets.commit.timeout.ms"]
        # As in Kafka, groups wait out a small ISR: librdkafka does not repeat a failed OffsetFetch.
        patient = leader.id.topic == GROUP_METADATA_TOPIC
        return CoordinatorLog(leader, self._clock, timeout_ms, any_size=any_size, patient=patient)
