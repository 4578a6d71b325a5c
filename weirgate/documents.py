"""Reads the YAML files that users write into checked objects."""

import difflib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from weirgate.errors import InputError

MAX_BYTES = 1_000_000
MAX_VALUES = 200_000


class Section(BaseModel):
    """A part of a document. A misspelt field is an error, never ignored."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_fields(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for name in given:
            if name not in known:
                raise ValueError(f"unknown field {name!r}; {suggest(str(name), known)}")
        return {name: value for name, value in given.items() if value is not None}


S = TypeVar("S", bound=Section)


def suggest(word: str, choices: list[str]) -> str:
    """The fix for a name that is not among `choices`."""
    close = difflib.get_close_matches(word.lower(), choices, n=1, cutoff=0.7)
    return f"did you mean {close[0]!r}?" if close else f"use one of: {', '.join(choices[:30])}"


class _TextLoader(yaml.BaseLoader):
    """Leaves scalars as text for the schema to convert.

    YAML's own guesses read the MAC address 10:20:30:40:50:59 as a number and a host named `no` as false.
    """

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        seen = set()
        for key, value in node.value:
            if key.value in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"{key.value!r} is given twice", problem_mark=key.start_mark
                )
            seen.add(key.value)
            if value.value in ("", "~", "null") and not value.style:
                mapping[key.value] = None
        return mapping


def read_document(path: Path, schema: type[S]) -> S:
    """Load `path`, or raise an InputError that names the file, the field and the fix."""
    return check_document(read_yaml(path), schema, str(path))


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise InputError(f"{path}: the file is over the limit of {MAX_BYTES:,} bytes")
        content = yaml.load(data, _TextLoader) or {}
        if any(count >= MAX_VALUES for count, _ in enumerate(_values(content))):
            raise InputError(f"{path}: its aliases expand to over the limit of {MAX_VALUES:,} values")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the path") from None
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        # Escapes make a tab or a no-break space visible.
        place = f", line {mark.line + 1}, {(mark.get_snippet(0) or '').splitlines()[0]!a}" if mark else ""
        raise InputError(
            f"{path}{place}: {error.problem}; write `field: value`, once each, indented with plain spaces"
        ) from None
    except yaml.YAMLError:
        raise InputError(f"{path}: this is not UTF-8 text; save it as UTF-8") from None
    except RecursionError:
        raise InputError(f"{path}: the values are nested too deeply") from None
    if not isinstance(content, dict):
        raise InputError(f"{path}: expected lines of `field: value` at the top level")
    return content


def check_document(content: Mapping[str, Any], schema: type[S], source: str) -> S:
    try:
        return schema.model_validate(content)
    except ValidationError as error:
        lines = [f"{source}: {_explain(problem)}" for problem in error.errors()[:10]]
        raise InputError("\n".join(lines)) from None


def _values(content: Any) -> Iterator[Any]:
    yield content
    if isinstance(content, dict | list):
        for child in content.values() if isinstance(content, dict) else content:
            yield from _values(child)


def _explain(problem: Mapping[str, Any]) -> str:
    field = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in problem["loc"])
    if problem["type"] == "missing":
        fix = "this field is required; add it"
    elif problem["type"] == "value_error":
        fix = str(problem["ctx"]["error"])
    elif problem["type"] == "model_type":
        fix = "expected indented lines of `field: value`"
    else:
        fix = f"{problem['msg'].removeprefix('Input ')}; got {problem['input']!r:.60}"
    return f"{field.lstrip('.')}: {fix}" if field else fix
