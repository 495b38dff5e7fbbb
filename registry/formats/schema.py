"""What the registry and the serializers need of a schema, whatever its format."""

from typing import Any, Protocol, Self

AVRO, JSON, PROTOBUF = TYPES = "AVRO", "JSON", "PROTOBUF"


class InvalidSchema(Exception):
    """The message says what is wrong, and where."""


class Mismatch(Exception):
    """A value, or some bytes, do not fit a schema. The message names the field."""


class Schema(Protocol):
    """It is immutable. Nothing that it names is looked for on a disk or a network."""

    @property
    def type(self) -> str: ...

    @property
    def text(self) -> str:
        """As it is stored and shown. Two that differ only in spacing have the same."""
        ...

    @property
    def normalized(self) -> str:
        """Two that differ only in ways without meaning, such as some orders, have the same."""
        ...

    @property
    def compiled_size(self) -> int:
        """The memory that its text does not show, as so many more characters would take."""
        ...

    def render(self, format: str) -> str:
        """As the API's `format` asks, such as `serialized`. For one it lacks, it is `text`."""
        ...

    def problems_reading(self, writer: Self) -> list[str]:
        """Why this cannot read all that `writer` can write. Each names the offending field."""
        ...

    def decode(self, payload: bytes) -> Any:
        """Turn what follows a record's schema id into plain JSON values. Raises `Mismatch`."""
        ...

    def encode(self, value: Any, message: str | None = None) -> bytes:
        """The reverse. In Protobuf, `message` names one other than the first."""
        ...
