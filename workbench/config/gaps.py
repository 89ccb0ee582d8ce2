"""The limits at which `workbench check` fails."""

from pydantic import Field

from workbench.config.base import Settings, Share


class GapSettings(Settings):
    determinism: Share = Field(0.95, description="The least share of identical answers.")
    bleed: Share = Field(0.15, description="The most answers that unrelated context may change.")
    coverage_drop: Share = Field(0.05, description="How far the coverage of terms may fall from the last good run.")
    hops: Share = Field(0.5, description="The least share of chains answered rightly.")
    correctness: Share = Field(0.5, description="The least share of a golden set that is answered rightly.")
    coverage: Share = Field(0.5, description="The least share of a glossary's terms that is answered as of today.")
    drop: Share = Field(0.1, description="A fall this large is a regression, even if it is not significant.")
