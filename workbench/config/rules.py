"""The rule that says which questions a policy, an intent or a live fact applies to."""

import re
from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from workbench.config.base import Settings, Share


class MatchRule(Settings):
    """A question matches if any one keyword, pattern or example does. `workbench.rules` applies the rule.

    Attributes:
        keywords: Whole words or phrases.
        patterns: Regular expressions. Case is ignored.
        like: Example questions.
        likeness: The minimum cosine similarity to an example.
    """

    keywords: list[Annotated[str, Field(pattern=r"\w")]] = []
    patterns: list[str] = []
    like: list[str] = []
    likeness: Share = 0.6

    @field_validator("patterns")
    @classmethod
    def _check_patterns(cls, patterns: list[str]) -> list[str]:
        for pattern in patterns:
            try:
                re.compile(pattern)
            except re.error as error:
                raise ValueError(f"{pattern!r} is not a valid regular expression: {error}") from None
        return patterns

    @model_validator(mode="after")
    def _check_not_empty(self) -> Self:
        if not (self.keywords or self.patterns or self.like):
            raise ValueError("needs keywords, patterns or like")
        return self
