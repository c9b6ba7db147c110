"""The values that a saved fit may hold, as JSON and named arrays, and back. Nothing here runs stored code."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np

from truecurve.common.arrays import Array


class Schema(NamedTuple):
    """A class, and the dataclass field that each key of its record holds."""

    stored_type: type
    field_names: dict[str, str]


SCHEMAS: dict[str, Schema] = {}


def stored[T: type](tag: str, /, *keys: str, **renamed_keys: str) -> Callable[[T], T]:
    """Let a dataclass be saved. The tag and the keys are the file format, and never change.

    Each of `keys` holds the field of that name. After renaming a field, pass `key="new_field_name"`.
    A class with lazy fields defines `materialize()`, which returns the copy to save.
    A field that a base class generates has its key in its metadata, as "stored_key".
    """

    def register(stored_type: T) -> T:
        field_keys = {key: key for key in keys} | {name: key for key, name in renamed_keys.items()}
        field_keys |= {
            each.name: key for each in fields(stored_type) if (key := each.metadata.get("stored_key"))
        }
        names = [each.name for each in fields(stored_type)]
        if set(names) != set(field_keys):
            raise TypeError(
                f"@stored({tag!r}) needs one key for each of the fields {names}; got {list(field_keys)}."
            )
        SCHEMAS[tag] = Schema(stored_type, {field_keys[name]: name for name in names})
        return stored_type

    return register


@dataclass(frozen=True, eq=False)
class Record:
    """A JSON header, and the arrays that it names."""

    header: dict[str, Any]
    arrays: dict[str, Array]


def encode_record(values: dict[str, Any]) -> Record:
    encoder = _Encoder({schema.stored_type: tag for tag, schema in SCHEMAS.items()})
    return Record({name: encoder.encode(value, name) for name, value in values.items()}, encoder.arrays)


def decode_record(record: Record, functions: Sequence[Any]) -> dict[str, Any]:
    """`functions` replace the user's own, in the order in which the model first names them."""
    decoder = _Decoder(record.arrays, functions)
    return {name: decoder.decode(item, name) for name, item in record.header.items()}


@dataclass(frozen=True)
class _Encoder:
    """An array or a stored object is written once, and later occurrences refer to its path."""

    tags: dict[type, str]
    arrays: dict[str, Array] = field(default_factory=dict)
    paths: dict[int, str] = field(default_factory=dict)  # by object id
    function_numbers: dict[int, int] = field(default_factory=dict)

    def encode(self, value: Any, path: str) -> Any:
        if isinstance(value, np.ndarray):
            name = self.paths.setdefault(id(value), path)
            self.arrays[name] = value
            return {"type": "array", "name": name}
        if tag := self.tags.get(type(value)):
            if (first_path := self.paths.setdefault(id(value), path)) != path:
                return {"type": "reference", "path": first_path}
            value = value.materialize() if hasattr(value, "materialize") else value
            items = {key: getattr(value, name) for key, name in SCHEMAS[tag].field_names.items()}
            return self.encode(items, path) | {"type": tag}
        if isinstance(value, np.datetime64 | np.timedelta64):
            return {"type": "time", "dtype": value.dtype.name, "ticks": int(value.astype(np.int64))}
        if isinstance(value, dict) and "type" in value:  # the key would be read as a tag
            return {"type": "mapping", "items": self.encode(tuple(value.items()), f"{path}.items")}
        if isinstance(value, dict):
            return {key: self.encode(item, f"{path}.{key}") for key, item in value.items()}
        if isinstance(value, tuple):
            return [self.encode(item, f"{path}.{index}") for index, item in enumerate(value)]
        if callable(value):
            return {
                "type": "function",
                "number": self.function_numbers.setdefault(id(value), len(self.function_numbers)),
            }
        return value.item() if isinstance(value, np.generic) else value


@dataclass(frozen=True)
class _Decoder:
    arrays: dict[str, Array]
    functions: Sequence[Any]
    objects: dict[str, Any] = field(default_factory=dict)  # by path

    def decode(self, item: Any, path: str) -> Any:
        if isinstance(item, list):
            return tuple(self.decode(part, f"{path}.{index}") for index, part in enumerate(item))
        if not isinstance(item, dict):
            return item
        items = {key: self.decode(part, f"{path}.{key}") for key, part in item.items() if key != "type"}
        match item.get("type"):
            case None:
                return items
            case "mapping":
                return dict(items["items"])
            case "array":
                return self.arrays[items["name"]]
            case "reference":
                return self.objects[items["path"]]
            case "time":
                return np.array(items["ticks"]).astype(items["dtype"])[()]
            case "function" if items["number"] < len(self.functions):
                return self.functions[items["number"]]
            case "function":
                raise ValueError(
                    "This fit's basis uses a function of yours, and a file holds no code. "
                    "Use load(path, function=...)."
                )
            case tag if tag in SCHEMAS and items.keys() <= SCHEMAS[tag].field_names.keys():
                stored_type, field_names = SCHEMAS[tag]
                self.objects[path] = stored_type(**{field_names[key]: value for key, value in items.items()})
                return self.objects[path]
        raise ValueError(f"This fit uses a {item['type']!r}, from a newer truecurve. Upgrade truecurve.")
