"""The record of a tuning run."""

from pydantic import Field

from workbench.config.base import Settings, Share


class TuningRecord(Settings):
    labels: int = Field(description="Labels given.")
    tested_on: int = Field(description="Of those, the ones behind these figures. They fitted nothing.")
    hits: int
    wrong_hits: int
    max_wrong: Share = Field(description="The bound asked for on the share of hits that are wrong.")
    confidence: Share
    certified: bool = Field(description="Whether the settings above met that bound with that confidence.")
    assumes: str
