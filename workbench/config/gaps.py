"""The `gaps` section: the limits at which a probe raises an alert and `workbench check` fails."""

from pydantic import Field

from workbench.config.base import Settings, Share


class GapSettings(Settings):
    """The alert limit for each probe."""

    determinism: Share = Field(0.95, description="At least this share of repeated answers must be identical.")
    bleed: Share = Field(0.15, description="Unrelated context may change at most this share of answers.")
    coverage_drop: Share = Field(
        0.05, description="The coverage of terms may fall by at most this much from the last good run."
    )
    hops: Share = Field(0.5, description="At least this share of multi-hop questions must be answered correctly.")
    correctness: Share = Field(0.5, description="At least this share of a golden set must be answered correctly.")
    coverage: Share = Field(0.5, description="At least this share of a glossary's terms must get an up-to-date answer.")
    drop: Share = Field(
        0.1, description="A fall this large counts as a regression, even if it is not statistically significant."
    )
