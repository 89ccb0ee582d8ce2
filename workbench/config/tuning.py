"""The `tuning` section: a record of how the tuned settings performed on the labels."""

from pydantic import Field

from workbench.config.base import Settings, Share


class TuningRecord(Settings):
    """The measured result of a tuning run. It has no effect on any decision."""

    labels: int = Field(description="Tuning was given this many labels.")
    tested_on: int = Field(
        description="The figures below come from this many of them. None of those was used for training."
    )
    hits: int
    wrong_hits: int
    max_wrong: Share = Field(description="The goal was that at most this share of hits is wrong.")
    confidence: Share
    certified: bool = Field(description="This says whether the settings met that goal with that confidence.")
    assumes: str
