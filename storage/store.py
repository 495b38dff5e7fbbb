"""All of a node's log directories, and which log lives in which."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from operator import methodcaller
from pathlib import Path

from ..protocol.ids import Uuid, format_uuid, new_uuid
from ..protocol.topics import TopicPartition
from ..runtime.environment import Runtime
from ..runtime.faults import Fatal
from ..runtime.lanes import for_each
from . import names
from .checkpoints import MetaProperties, StorageError
from .config import LogConfig
from .copying import LogCopy, hold_the_same
from .directory import LogDirectory
from .log import Log
from .truncation import Cut

logger = logging.getLogger(__name__)


class LogStore:
    def __init__(self, runtime: Runtime, log_dirs: Sequence[Path], metadata_dir: Path) -> None:
        self._runtime = runtime
        self._all = {path: LogDirectory(path, runtime) for path in [*log_dirs, metadata_dir]}
        self.directories = [self._all[path] for path in log_dirs]
        self.metadata_directory = self._all[metadata_dir]
        self.cluster_id = ""

    async def load(self, node_id: int, cluster_id: str | None, *, may_found: bool) -> None:
        """Lock every directory, check that it is this node's, and format the empty ones.

        Only a node that `may_found` a cluster by itself makes up an id for it.
        """
        for path, directory in self._all.items():
            with _explained(path):
                await directory.load()
            cluster_id = _check_owner(path, directory.meta, node_id, cluster_id)
        self._check_layout()
        await self._drop_twins()
        if cluster_id is None and not may_found:
            raise StorageError(
                f"{self.metadata_directory.path} is new, and a node that is not alone must be told "
                "its cluster's id: give every node the same --cluster-id, or CLUSTER_ID"
            )
        self.cluster_id = cluster_id or format_uuid(new_uuid(self._runtime.random.randbytes))
        # The metadata directory goes first: `_check_layout` relies on that after a crash.
        for directory in dict.fromkeys([self.metadata_directory, *self.directories]):
            with _explained(directory.path):
                if directory.meta is None:
                    directory_id = new_uuid(self._runtime.random.randbytes)
                    await directory.format(MetaProperties(self.cluster_id, node_id, directory_id))
                await directory.reserve.refill()

    def directory_of(self, partition: TopicPartition) -> LogDirectory | None:
        return next((each for each in self.directories if partition in each.partitions), None)

    def flushed_offset(self, partition: TopicPartition) -> int:
        """How far the checkpoints say that a log was flushed, whether or not it is there."""
        return max(each.flushed_offset(partition) for each in self.directories)

    def directory_ids(self) -> list[Uuid]:
        return [each.meta.directory_id for each in self.directories if each.meta]

    async def topic_id(self, partition: TopicPartition) -> Uuid | None:
        """The topic that a log on disk belongs to, if it says so legibly."""
        directory = self.directory_of(partition)
        with suppress(StorageError):
            return directory and await directory.topic_id(partition)

    def partitions(self) -> list[TopicPartition]:
        return [partition for each in self.directories for partition in each.partitions]

    def logs(self) -> Iterator[Log]:
        for directory in self.directories:
            yield from filter(None, list(directory.partitions.values()))

    async def open(self, partition: TopicPartition, topic_id: Uuid, config: LogConfig) -> Log:
        """Open a partition's log, or make it in the directory that has the fewest."""
        directory = self.directory_of(partition)
        if directory and await directory.topic_id(partition) not in (None, topic_id):
            await self.set_aside_stray(partition)
            directory = None
        directory = directory or min(
            self.directories, key=lambda each: (each.reserve.disk_is_full, each.log_count)
        )
        return await directory.open(partition, topic_id, config)

    async def truncate(self, partition: TopicPartition, cut: Cut) -> None:
        if directory := self.directory_of(partition):
            await directory.truncate(partition, cut)

    def high_watermark(self, partition: TopicPartition) -> int:
        directory = self.directory_of(partition)
        return directory.high_watermarks.get(partition, 0) if directory else 0

    def note_high_watermark(self, partition: TopicPartition, offset: int) -> None:
        """Have the next checkpoint record it. The log must be open."""
        if directory := self.directory_of(partition):
            directory.high_watermarks[partition] = offset

    async def delete(self, partitions: Iterable[TopicPartition]) -> None:
        """Delete logs. When this returns their names are free, and their space soon will be."""
        partitions = list(dict.fromkeys(partitions))
        for directory in self.directories:
            if doomed := [each for each in partitions if each in directory.partitions]:
                await self._delete_from(directory, doomed)

    async def move(self, partition: TopicPartition, copy: LogCopy, target: LogDirectory) -> None:
        """Close a log that no one writes to, and put its copy in its place.

        After an `OSError` it is where it was. Either way it must be opened again.
        """
        source = self._all[copy.log.directory.parent]
        await copy.log.checkpoint()
        await source.close_log(partition)
        await source.checkpoint()
        await self._runtime.disk.sync(copy.log.directory / names.PARTITION_METADATA)
        await self._runtime.disk.sync_directory(copy.log.directory)
        await copy.finish()
        try:
            await target.take_in(partition, copy.path, source)
            await self._delete_from(source, [partition])
        except OSError:
            try:
                if partition not in source.partitions:
                    raise
                if partition in target.partitions:
                    await self._delete_from(target, [partition])
            except OSError as error:  # One more write, and the two would differ.
                raise Fatal(f"cannot finish or undo the move of {partition}: {error}") from error
            raise

    async def set_aside_stray(self, partition: TopicPartition) -> None:
        """Move away, but keep, a log that the metadata does not account for."""
        if directory := self.directory_of(partition):
            path = await directory.set_aside(partition, names.STRAY_DIRECTORY)
            await self._runtime.disk.sync_directory(directory.path)
            logger.warning("%s belongs to no known topic. It is kept as %s.", partition, path)

    async def check_directories(self) -> None:
        """Stop if a directory has been deleted under us, and see whether a full one has room."""
        for path, directory in self._all.items():
            if await self._runtime.disk.read(path / names.META_PROPERTIES) is None:
                raise Fatal(f"{path} was deleted or unmounted while in use")
            await directory.reserve.refill()

    async def close(self) -> None:
        """Flush every log, so that the next start has nothing to check."""
        failures: list[OSError] = []

        async def checkpoint(each: Log | LogDirectory) -> None:
            try:
                await each.checkpoint()
            except OSError as error:  # The other logs must still reach the device.
                failures.append(error)

        # Fsyncs that are made together share the file system's commits.
        await for_each(list(self.logs()), checkpoint)
        await for_each(self.directories, checkpoint)
        for log in self.logs():
            await log.close()
        if failures:
            raise failures[0]

    async def take_clean_shutdown(self) -> int:
        """Return the broker epoch at which every log was last flushed and closed, or -1."""
        epochs = {await each.take_clean_shutdown() for each in self.directories}
        return epochs.pop() if len(epochs) == 1 else -1

    async def mark_clean_shutdown(self, broker_epoch: int) -> None:
        """Call after `close`. A log that could not be opened was not flushed either."""
        for directory in self.directories:
            if all(directory.partitions.values()):
                await directory.mark_clean_shutdown(broker_epoch)

    def unlock(self) -> None:
        for directory in self._all.values():
            directory.unlock()

    def _check_layout(self) -> None:
        home = self.metadata_directory
        for other in self._all.values():
            in_use = other.partitions or other.has_metadata_log or (other.meta and not home.meta)
            if in_use and not home.has_metadata_log:
                raise StorageError(
                    f"{home.path} should hold the metadata log, but does not, while {other.path} "
                    "is in use. The metadata log is in the first of log.dirs, unless "
                    "metadata.log.dir says where it is."
                )

    async def _drop_twins(self) -> None:
        """A crash in the last step of a move leaves a log in both directories."""
        seen: dict[TopicPartition, LogDirectory] = {}
        for directory in self.directories:
            for partition in list(directory.partitions):
                if (other := seen.setdefault(partition, directory)) is directory:
                    continue
                twin, seen[partition] = sorted(
                    (directory, other), key=methodcaller("offsets", partition)
                )
                with _explained(directory.path):
                    await self._drop_twin(partition, twin, seen[partition])

    async def _drop_twin(
        self, partition: TopicPartition, twin: LogDirectory, kept: LogDirectory
    ) -> None:
        disk, paths = self._runtime.disk, (twin.path / str(partition), kept.path / str(partition))
        if await hold_the_same(disk, *paths):
            aside = await twin.set_aside(partition, names.STRAY_DIRECTORY)
            with suppress(FileNotFoundError):  # A link or a second mount only looks like a twin.
                if await hold_the_same(disk, aside, paths[1]):
                    await disk.sync_directory(twin.path)
                    logger.warning("%s is the same as %s, and can be deleted.", aside, paths[1])
                    return
            await disk.rename(aside, paths[0])
        raise StorageError(f"{partition} is in both {kept.path} and {twin.path}")

    async def _delete_from(self, directory: LogDirectory, doomed: list[TopicPartition]) -> None:
        paths = [await directory.set_aside(each, names.DELETED_DIRECTORY) for each in doomed]
        await self._runtime.disk.sync_directory(directory.path)
        self._runtime.tasks.spawn(self._remove(directory, paths))

    async def _remove(self, directory: LogDirectory, paths: list[Path]) -> None:
        for path in paths:
            try:
                await self._runtime.disk.remove(path)
            except OSError as error:
                logger.error("Cannot delete %s: %s", path, error.strerror)
        with suppress(OSError):  # The next checkpoint will do.
            await directory.checkpoint()


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except FileExistsError:
        raise StorageError(f"cannot use {path} for data: it is not a directory") from None
    except OSError as error:
        raise StorageError(f"cannot use {path} for data: {error.strerror}") from None


def _check_owner(
    path: Path, meta: MetaProperties | None, node_id: int, cluster_id: str | None
) -> str | None:
    """Return the cluster id, as far as it is known."""
    if meta is None:
        return cluster_id
    if meta.node_id != node_id:
        raise StorageError(f"{path} belongs to node {meta.node_id}, and node.id is {node_id}")
    if cluster_id not in (None, meta.cluster_id):
        raise StorageError(f"{path} belongs to cluster {meta.cluster_id}, not {cluster_id}")
    return meta.cluster_id
