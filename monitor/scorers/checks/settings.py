"""The `checks` of a target, or of the whole configuration."""

import re
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, JsonValue, PrivateAttr, ValidationInfo, field_validator, model_validator

from monitor.domain.metrics import metric_named
from monitor.domain.settings import Section


def _pattern(text: str) -> str:
    import regex

    try:
        regex.compile(text)
    except (regex.error, RecursionError) as error:
        raise ValueError(f"not a regular expression: {getattr(error, 'msg', 'it is nested too deeply')}") from None
    return text


def validator_for(schema: Any) -> Any:
    """Raises ValueError for what is not a JSON Schema. It never fetches a `$ref`."""
    from jsonschema import SchemaError, validators  # slow to import
    from referencing import Registry

    names_a_draft = isinstance(schema, dict) and isinstance(schema.get("$schema"), str)
    kind = validators.validator_for(schema) if names_a_draft else validators.Draft202012Validator
    try:
        kind.check_schema(schema)
    except SchemaError as error:
        raise ValueError(f"not a JSON Schema: see {error.json_path}") from None
    return kind(schema, registry=Registry())


Pattern = Annotated[str, Field(min_length=1, max_length=2000), AfterValidator(_pattern)]
Count = Annotated[int, Field(ge=0)]


class CheckSettings(Section):
    """An answer scores 1 if it meets every rule that is set, and else 0."""

    matches: Pattern | None = None
    """A regular expression that must be found in the answer. Start it with (?i) to ignore case."""
    not_matches: Pattern | None = None
    """One that must not be."""
    min_words: Count | None = None
    """The fewest words that an answer may have."""
    max_words: Count | None = None
    """The most words that it may have. In Chinese and Japanese, each character counts as a word."""
    min_characters: Count | None = None
    """The fewest characters that an answer may have."""
    max_characters: Count | None = None
    """The most characters that it may have."""
    json_schema: dict[str, JsonValue] | str | None = None
    """The answer must be JSON that fits this schema, written here or in a .json file. {} takes any JSON."""
    python: str | None = None
    """FILE.py:FUNCTION, which takes (case, answer) and returns a bool, a number from 0 to 1, or None to skip."""
    timeout_seconds: float = Field(default=30, gt=0, le=3600)
    """For one answer."""

    _folder: Path = PrivateAttr(default=Path())

    @property
    def rules(self) -> dict[str, Any]:
        return self.model_dump(exclude_none=True, exclude={"timeout_seconds"})

    @property
    def file(self) -> Path | None:
        name = self.python.rpartition(":")[0] if self.python else self.json_schema
        return self._folder / name if isinstance(name, str) else None

    @field_validator("json_schema")
    @classmethod
    def _is_a_schema(cls, schema: dict[str, JsonValue] | str | None) -> dict[str, JsonValue] | str | None:
        if isinstance(schema, dict):
            validator_for(schema)
        return schema

    @field_validator("python")
    @classmethod
    def _names_a_function(cls, text: str | None) -> str | None:
        if text is not None and not re.fullmatch(r"[^\0]+\.py:\w+", text):
            raise ValueError("must be FILE.py:FUNCTION, such as checks.py:house_rule")
        return text

    @model_validator(mode="after")
    def _can_be_met(self, info: ValidationInfo) -> Self:
        rules = self.rules
        if not rules:
            raise ValueError("needs a rule, such as max_words, matches, json_schema or python")
        if self.python and len(rules) > 1:
            raise ValueError("python takes no other rule beside it; make them two checks")
        for unit in "words", "characters":
            if rules.get(f"min_{unit}", 0) > rules.get(f"max_{unit}", float("inf")):
                raise ValueError(f"min_{unit} is above max_{unit}, so no answer could pass")
        self._folder = (info.context or {}).get("folder", self._folder)
        return self


def _names_are_free(checks: dict[str, CheckSettings]) -> dict[str, CheckSettings]:
    for name in checks:
        if not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", name):
            raise ValueError("each name must be up to 40 lower-case letters, digits or _, starting with a letter")
        if not metric_named(name).custom:
            raise ValueError(f"{name!r} is a built-in metric; choose another name")
    return checks


Checks = Annotated[dict[str, CheckSettings], Field(max_length=50), AfterValidator(_names_are_free)]
