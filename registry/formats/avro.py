"""Avro schemas."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

from .avro_compatibility import problems
from .avro_logical import logical_of
from .avro_resolution import Resolver
from .avro_types import Parser, Printer, Type, same_definition
from .avro_writer import Writer
from .json_values import Budget, Fault, TooMuch, dump, load, size_of, without_comments
from .schema import AVRO, InvalidSchema, Mismatch, Schema

_FOR_PROTOBUF = ". If it is Protobuf, its schemaType must be PROTOBUF"


class AvroSchema:
    type = AVRO
    compiled_size = 0

    def __init__(
        self, root: Type, defined: Mapping[str, Type], imported: Mapping[str, Type]
    ) -> None:
        self.root = root
        self.named = {**imported, **defined}
        self._own = set(defined)
        self.text = dump(Printer(self.named, only=self._own).print(root))

    @cached_property
    def normalized(self) -> str:
        return dump(Printer(self.named, only=self._own, sort=True).print(self.root))

    def render(self, format: str) -> str:
        """`resolved` defines the types of its references in place."""
        if format != "resolved":
            return self.text
        try:
            return dump(Printer(self.named).print(self.root))
        except RecursionError:
            raise InvalidSchema("with its references in place, it is nested too deeply") from None

    def problems_reading(self, writer: Self) -> list[str]:
        return problems(self.root, writer.root)

    def decode(self, payload: bytes, writer: Self | None = None) -> Any:
        """With a `writer`, the payload is its, and is resolved to a value of this schema."""
        source, written = Resolver(bytes(payload)), (writer or self).root
        try:
            # Confluent's serializers give a schema of just bytes no length.
            if written.kind == "bytes":
                return source.resolve_unframed(self.root, written)
            value = (
                source.read(written) if written is self.root else source.resolve(self.root, written)
            )
            if source.left:
                raise Fault(f"{source.left:,} of {len(payload):,} bytes are left over")
            return value
        except Fault as fault:
            raise Mismatch(str(fault)) from None
        except TooMuch as bound:
            raise Mismatch(f"the value cannot be read, as {bound}") from None

    def encode(self, value: Any, message: str | None = None) -> bytes:
        try:
            writer = Writer(Budget.for_size(size_of(value)))
            if self.root.kind == "bytes":
                logical = logical_of(self.root)
                return logical.store(value) if logical else writer.bytes_of(value)
            writer.write(self.root, value)
        except Fault as fault:
            raise Mismatch(str(fault)) from None
        except TooMuch as bound:
            raise Mismatch(f"the value cannot be written, as {bound}") from None
        return bytes(writer.out)


def parse(text: str, references: Mapping[str, Schema]) -> AvroSchema:
    try:
        raw = load(without_comments(text), spelled=True)
    except ValueError as error:
        if not text.strip():
            raise InvalidSchema("the schema is empty") from None
        advice = "" if text.lstrip().startswith(("{", "[", '"')) else _FOR_PROTOBUF
        raise InvalidSchema(
            f"the schema is taken for Avro, and cannot be read as JSON: {error}{advice}"
        ) from None
    imported: dict[str, Type] = {}
    for reference in references.values():
        assert isinstance(reference, AvroSchema)
        for name, each in reference.named.items():
            if not same_definition(imported.setdefault(name, each), each):
                raise InvalidSchema(f"two references define {name} in different ways")
    parser = Parser(imported)
    return AvroSchema(parser.parse(raw), parser.defined, imported)
