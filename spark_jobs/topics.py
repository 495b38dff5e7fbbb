"""Finding and making topics, which Spark cannot do.

This is the Java admin client that comes with the connector, so it logs in as the job does.
"""

import time
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

from py4j.java_gateway import JavaPackage
from py4j.protocol import Py4JJavaError
from pyspark.sql import SparkSession

from ..protocol.topics import topic_name_problem
from .connector import PACKAGE
from .errors import JobFailed, root_cause
from .jvm import SPARK_FAILURES, java
from .kafka import Kafka

COMPACTED = {"cleanup.policy": "compact"}
_PATIENCE = {"default.api.timeout.ms": "20000", "request.timeout.ms": "10000"}
_APPEARS_WITHIN_S = 10


class Topics:
    def __init__(self, spark: SparkSession, kafka: Kafka) -> None:
        self._servers = kafka.servers
        self._java = java(spark)
        self._api = self._java.org.apache.kafka.clients.admin
        if isinstance(self._api.AdminClient, JavaPackage):
            raise JobFailed(f"Spark has no Kafka connector; give spark-submit --packages {PACKAGE}")
        try:
            self._admin = self._api.AdminClient.create(_PATIENCE | kafka.client_settings)
        except SPARK_FAILURES as failure:
            if "PBES2" not in root_cause(failure):
                raise
            advice = "decrypt it with: openssl pkcs8 -topk8 -nocrypt -in KEY"
            raise JobFailed(f"this Java cannot read the encrypted private key; {advice}") from None

    def close(self) -> None:
        self._admin.close(self._java.java.time.Duration.ZERO)

    def names(self) -> list[str]:
        return sorted(self._get(self._admin.listTopics().names()))

    def id_of(self, name: str) -> str:
        return self._describe(name).topicId().toString()

    def is_compacted(self, name: str) -> bool:
        return "compact" in self.settings(name)["cleanup.policy"]

    def settings(self, name: str) -> dict[str, str]:
        """Those that decide what it takes."""
        configs = self._java.org.apache.kafka.common.config
        kind = getattr(configs, "ConfigResource$Type").TOPIC
        resource = configs.ConfigResource(kind, name)
        found = self._get(self._admin.describeConfigs([resource]).all())[resource]
        return {each: found.get(each).value() for each in ("cleanup.policy", "max.message.bytes")}

    def starts(self, name: str) -> dict[int, int]:
        return self._offsets(name, self._api.OffsetSpec.earliest())

    def ends(self, name: str) -> dict[int, int]:
        """Where each partition's committed records end."""
        return self._offsets(name, self._api.OffsetSpec.latest())

    def has_records(self, name: str) -> bool:
        return name in self.names() and self.starts(name) != self.ends(name)

    def ensure(
        self, name: str, partitions: int | None = None, settings: Mapping[str, str] = {}
    ) -> None:
        """Create a topic unless it exists. One that is to be compacted must then be so."""
        if problem := topic_name_problem(name):
            raise JobFailed(problem)
        if name not in self.names():
            topic = self._api.NewTopic(name, *self._sizes(partitions)).configs(dict(settings))
            try:
                self._get(self._admin.createTopics([topic]).all())
            except JobFailed as refusal:
                if "TopicExistsException" not in str(refusal):
                    raise
            self._wait_for(name)
        elif settings == COMPACTED and not self.is_compacted(name):
            raise JobFailed(
                f"topic {name!r} is not compacted, so retention would delete results; name "
                f"another, or run: ottla topic alter {name} --set cleanup.policy=compact"
            )

    def _sizes(self, partitions: int | None) -> tuple[Any, Any]:
        optional = self._java.java.util.Optional
        return optional.ofNullable(partitions), optional.empty()

    def _wait_for(self, name: str) -> None:
        """Other brokers learn of it a moment after the controller."""
        deadline = time.monotonic() + _APPEARS_WITHIN_S
        while True:
            try:
                self.ends(name)
                return
            except JobFailed:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.1)

    def _describe(self, name: str) -> Any:
        if name not in (names := self.names()):
            try:  # The list also leaves out what this user may not see.
                self._get(self._admin.describeTopics([name]).allTopicNames())
            except JobFailed as refusal:
                if "AuthorizationException" in str(refusal):
                    raise JobFailed(f"this user lacks the right to see topic {name!r}") from None
            near = get_close_matches(name, names, 1)
            hint = f"; did you mean {near[0]!r}?" if near else ""
            raise JobFailed(f"there is no topic {name!r} on {self._servers}{hint}")
        return self._get(self._admin.describeTopics([name]).allTopicNames())[name]

    def _offsets(self, name: str, which: Any) -> dict[int, int]:
        common = self._java.org.apache.kafka.common
        count = self._describe(name).partitions().size()
        asked = {common.TopicPartition(name, index): which for index in range(count)}
        options = self._api.ListOffsetsOptions(common.IsolationLevel.READ_COMMITTED)
        found = self._get(self._admin.listOffsets(asked, options).all())
        return {each.partition(): found[each].offset() for each in asked}

    def _get(self, future: Any) -> Any:
        try:
            return future.get()
        except Py4JJavaError as failure:
            cause = root_cause(failure).removeprefix("org.apache.kafka.common.errors.")
            if cause.startswith("TimeoutException"):
                cause = "no answer in time; if it needs TLS or a login, give --command-config"
            raise JobFailed(f"{self._servers}: {cause}") from None
