"""A rule that matches questions."""

import re
from typing import Annotated, Self

from pydantic import Field, field_validator
from pydantic import model_validator as validator

from workbench.config.base import Settings, Share


class MatchRule(Settings):
    keywords: list[Annotated[str, Field(pattern=r"\w")]] = []
    patterns: list[str] = []
    like: list[str] = []
    likeness: Share = 0.6

    @field_validator("patterns")
    @classmethod
    def _compile(cls, patterns: list[str]) -> list[str]:
        for pattern in patterns:
            try:
                re.compile(pattern)
            except re.error as error:
                raise ValueError(f"{pattern!r} is no regular expression: {error}") from None
        return patterns

    @validator(mode="after")
    def _matches_something(self) -> Self:
        if not (self.keywords or self.patterns or self.like):
            raise ValueError("needs keywords, patterns or like")
        return self
