"""Protobuf schemas, which arrive as `.proto` source or as a FileDescriptorProto in base64."""

import base64
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self, cast

from google.protobuf.descriptor import Descriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError

from .protobuf_compatibility import problems
from .protobuf_compiler import check_descriptor, compile_source, renamed
from .protobuf_imports import UnknownImport, imports_of, resolve
from .protobuf_names import Names, joined, messages_of, record_types
from .protobuf_source import place, scan
from .protobuf_text import SCHEMA_BYTES_MAX, source_of
from .protobuf_values import Codec
from .protobuf_wire import read_indexes, write_indexes
from .schema import PROTOBUF, InvalidSchema, Mismatch, Schema

# No source looks like this, since every statement ends in a semicolon or a brace.
_BASE64 = re.compile(r"[A-Za-z0-9+/=\r\n]+")

References = Mapping[str, FileDescriptorProto]


def parse(text: str, references: Mapping[str, Schema]) -> Schema:
    files = {name: cast(ProtobufSchema, each).file for name, each in references.items()}
    _check_size(text)
    if not text.strip():
        raise InvalidSchema("the schema is empty")
    if _BASE64.fullmatch(text.strip()):
        given = _from_descriptor(_decoded(text), files)
    else:
        # To protoc a lone CR ends no line, so the first comment would hide all the rest.
        given = _from_source(text if "\n" in text else text.replace("\r", "\n"), files)
    if given.text == text:
        return given
    # Only the printed text is stored, so that is what must compile, and to the same thing.
    try:
        stored = _from_source(given.text, files)
    except InvalidSchema as error:
        raise InvalidSchema(f"the schema cannot be written as .proto source: {error}") from None
    for indexes, name in given.record_types.items():
        if stored.record_types.get(indexes) != name:
            raise InvalidSchema(f"no .proto source declares {name} at the position that it has")
    return stored


def _check_size(text: str) -> None:
    try:
        size = len(text.encode())
    except UnicodeEncodeError as error:
        raise InvalidSchema(f"{place(text, error.start)}: this is not a character") from None
    if size > SCHEMA_BYTES_MAX:
        raise InvalidSchema(f"the schema has {size:,} bytes, and the limit is {SCHEMA_BYTES_MAX:,}")


def _decoded(text: str) -> FileDescriptorProto:
    try:
        file = FileDescriptorProto.FromString(base64.b64decode(text + "=="))
    except (ValueError, DecodeError):
        file = FileDescriptorProto()
    if not file.ListFields():
        raise InvalidSchema("this is neither .proto source nor a FileDescriptorProto in base64")
    file.ClearField("source_code_info")
    return file


def _from_descriptor(file: FileDescriptorProto, references: References) -> "ProtobufSchema":
    imports = resolve(imports_of(file), references)
    return ProtobufSchema(check_descriptor(file, imports), imports)


def _from_source(text: str, references: References) -> "ProtobufSchema":
    source = scan(text)
    try:
        imports = resolve(source.imports, references)
    except UnknownImport as error:
        if error.name not in source.imports:
            raise
        raise InvalidSchema(f"{place(text, source.imports[error.name])}: {error}") from None
    file = compile_source(source.text, imports)
    if not source.map_entries:
        return ProtobufSchema(file, imports)
    for each in messages_of(file):
        if each.name in source.map_entries:
            each.message.options.map_entry = True
    return _from_descriptor(file, references)


class ProtobufSchema:
    def __init__(self, file: FileDescriptorProto, imports: list[FileDescriptorProto]) -> None:
        self.file = file
        self.record_types = record_types(file)
        self._files = [*imports, file]
        self.compiled_size = sum(each.ByteSize() for each in imports)  # Its pool copies them.
        names = Names(self._files)
        # Its own, since two versions of a schema declare the same names.
        self._pool = DescriptorPool()
        try:
            for each in self._files:
                self._pool.AddSerializedFile(each.SerializePartialToString())
            self._text = source_of(file, self._pool, names)
            self._normalized = source_of(file, self._pool, names, normalize=True)
        except (TypeError, DecodeError) as error:
            raise InvalidSchema(f"the Protobuf library refuses it: {str(error)[:300]}") from None

    @property
    def type(self) -> str:
        return PROTOBUF

    @property
    def text(self) -> str:
        return self._text

    @property
    def normalized(self) -> str:
        return self._normalized

    @cached_property
    def _codec(self) -> Codec:
        return Codec(self._pool, self._files)

    def render(self, format: str) -> str:
        if format != "serialized":
            return self.text
        # The name that Confluent's clients give to the file that is no reference.
        return base64.b64encode(renamed(self.file, "default").SerializePartialToString()).decode()

    def problems_reading(self, writer: Self) -> list[str]:
        return problems(*(each._pool.FindFileByName(each.file.name) for each in (self, writer)))

    def decode(self, payload: bytes) -> Any:
        indexes, data = read_indexes(payload)
        return self._codec.decode(self._at(indexes), data)

    def encode(self, value: Any, message: str | None = None) -> bytes:
        indexes = self._indexes_of(message)
        return write_indexes(indexes) + self._codec.encode(self._at(indexes), value)

    def message_name(self, payload: bytes) -> str | None:
        """What `encode` needs to write the same message again."""
        indexes = read_indexes(payload)[0]
        return None if indexes == (0,) else self._at(indexes).full_name

    def descriptor(self, message: str | None = None) -> Descriptor:
        return self._at(self._indexes_of(message))

    def _at(self, indexes: tuple[int, ...]) -> Descriptor:
        if indexes not in self.record_types:
            raise Mismatch(f"the schema has no message at the indexes {list(indexes)}")
        name = joined(self.file.package, self.record_types[indexes])
        return self._pool.FindMessageTypeByName(name)

    def _indexes_of(self, message: str | None) -> tuple[int, ...]:
        if not self.record_types:
            raise Mismatch("the schema has no message")
        if message is None:
            return (0,)
        if message not in self._indexes:
            names = ", ".join(list(self.record_types.values())[:20])
            raise Mismatch(f"the schema has no message {message!r}; it has {names}")
        return self._indexes[message]

    @cached_property
    def _indexes(self) -> dict[str, tuple[int, ...]]:
        """By each way to name a message: without its package, with it, and with a dot before."""
        package = self.file.package
        return {
            prefix + name: indexes
            for prefix in ("", joined(package, ""), f".{joined(package, '')}")
            for indexes, name in self.record_types.items()
        }
