"""How a message is declared: a typed class whose fields say in which versions they exist.

    @struct
    class FetchPartition:
        partition: Int32
        current_leader_epoch: Int32 = field("9+", default=-1)

The annotation gives the wire type, and `| None` makes a field nullable. A field that is left
unset, or that a version lacks, has its default. `codec` compiles readers and writers from this.
"""

from collections.abc import Callable
from functools import cache
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    ClassVar,
    Generic,
    NamedTuple,
    Protocol,
    TypeVar,
    Union,
    dataclass_transform,
    get_args,
    get_origin,
)

from .ids import ZERO_UUID, Uuid


class Region(Protocol):
    """Batches that are still in a file. The codec needs only their size."""

    def __len__(self) -> int: ...


Int8 = Annotated[int, "int8"]
Int16 = Annotated[int, "int16"]
UInt16 = Annotated[int, "uint16"]
Int32 = Annotated[int, "int32"]
Int64 = Annotated[int, "int64"]
Float64 = Annotated[float, "float64"]
Records = Annotated[bytes, "records"]
RecordsOrRegion = Annotated[bytes | Region, "records"]

_WIRE_TYPES = {bool: "bool", str: "string", bytes: "bytes", Uuid: "uuid"}
_ZEROES = {"bool": False, "string": "", "bytes": b"", "records": b"", "uuid": ZERO_UUID}
_UNSET: Any = object()

T = TypeVar("T")


def version_range(text: str) -> range:
    """Parse "3", "3-13", "9+" or "none"."""
    if text == "none":
        return range(0)
    if text.endswith("+"):
        return range(int(text[:-1]), 1 << 15)
    first, _, last = text.partition("-")
    return range(int(first), int(last or first) + 1)


class Field(NamedTuple):
    name: str
    type: Any  # The name of a wire type, or a struct class. For an array, that of its items.
    is_array: bool
    versions: range
    nullable: range
    tag: int | None
    default: Any


class _Options(NamedTuple):
    versions: str = "0+"
    default: Any = _UNSET
    nullable: str = ""
    tag: int | None = None


def field(
    versions: str = "0+", *, default: Any = _UNSET, nullable: str = "", tag: int | None = None
) -> Any:
    """Describe a field. `nullable` narrows the versions in which a `| None` field may be null."""
    return _Options(versions, default, nullable, tag)


class Message:
    """A struct that stands alone, on the wire or in a log."""

    __slots__ = ()
    KEY: ClassVar[int]  # The API key, or the record type.
    VERSIONS: ClassVar[range]
    FLEXIBLE: ClassVar[range]


ResponseT = TypeVar("ResponseT", bound=Message, covariant=True)


class Request(Message, Generic[ResponseT]):
    """A message that is answered with `ResponseT`."""

    __slots__ = ()

    @classmethod
    def response_type(cls) -> type[ResponseT]:
        return get_args(vars(cls)["__orig_bases__"][0])[0]


@dataclass_transform(kw_only_default=True)
def struct(cls: type[T]) -> type[T]:
    """Make a slotted class with keyword arguments, equality and a repr.

    A dataclass compiles its methods on import, which for all our structs would double the
    time to start a broker. This leaves the work until a struct is first used.
    """
    annotations = cls.__annotations__
    namespace = dict(vars(cls))
    namespace.pop("__dict__", None)
    namespace.pop("__weakref__", None)
    declared = {name: (hint, namespace.pop(name, _UNSET)) for name, hint in annotations.items()}
    namespace.update(
        __slots__=tuple(annotations),
        __qualname__=cls.__qualname__,
        __declared__=declared,
        __init__=_first_init,
        __eq__=_equals,
        __repr__=_describe,
    )
    return type(cls.__name__, cls.__bases__, namespace)  # pyright: ignore[reportReturnType]


@dataclass_transform(kw_only_default=True)
def message(
    *, key: int = -1, versions: str, flexible: str = "none"
) -> Callable[[type[T]], type[T]]:
    """Declare a `Message`: its key, its versions, and those that use the flexible encoding."""

    def declare(cls: type[T]) -> type[T]:
        declared: Any = struct(cls)
        declared.KEY = key
        declared.VERSIONS = version_range(versions)
        declared.FLEXIBLE = version_range(flexible)
        return declared

    return declare


@cache
def fields_of(cls: Any) -> tuple[Field, ...]:
    return tuple(_resolve(name, *declared) for name, declared in cls.__declared__.items())


def _resolve(name: str, hint: Any, assigned: Any) -> Field:
    options = assigned if isinstance(assigned, _Options) else _Options(default=assigned)
    optional = get_origin(hint) in (Union, UnionType)
    if optional:
        (hint,) = (arm for arm in get_args(hint) if arm is not NoneType)
    is_array = get_origin(hint) is list
    if is_array:
        (hint,) = get_args(hint)
    wire_type = get_args(hint)[1] if get_origin(hint) is Annotated else _WIRE_TYPES.get(hint, hint)
    is_struct = not isinstance(wire_type, str)
    default = options.default
    if default is _UNSET:
        default = [] if is_array else None if is_struct else _ZEROES.get(wire_type, 0)
    # For a tagged struct None means that the tag is absent. It holds no null unless it says so.
    absent_as_none = is_struct and not is_array and options.tag is not None
    usual = "0+" if optional and not absent_as_none else "none"
    nullable = version_range(options.nullable or usual)
    versions = version_range(options.versions)
    return Field(name, wire_type, is_array, versions, nullable, options.tag, default)


def _first_init(self: Any, **values: Any) -> None:
    """Compile the class's real `__init__`, which replaces this one."""
    parameters, body = ["self"], ["pass"]
    for each in fields_of(type(self)):
        if each.default == []:
            parameters.append(f"{each.name}=UNSET")
            body.append(f"self.{each.name} = [] if {each.name} is UNSET else {each.name}")
        else:
            parameters.append(f"{each.name}={each.default!r}")
            body.append(f"self.{each.name} = {each.name}")
    if len(parameters) > 1:
        parameters.insert(1, "*")
    scope: dict[str, Any] = {"UNSET": _UNSET}
    exec(f"def __init__({', '.join(parameters)}): {'; '.join(body)}", scope)
    type(self).__init__ = scope["__init__"]
    self.__init__(**values)


def _equals(self: Any, other: Any) -> bool:
    return type(self) is type(other) and all(
        getattr(self, name) == getattr(other, name) for name in self.__slots__
    )


def _describe(self: Any) -> str:
    values = ", ".join(f"{name}={getattr(self, name)!r}" for name in self.__slots__)
    return f"{type(self).__name__}({values})"
