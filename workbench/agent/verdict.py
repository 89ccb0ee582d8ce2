"""`Verdict`, the result that the agent returns."""

import os
from dataclasses import dataclass
from pathlib import Path

from workbench.agent.trace_writer import write_trace
from workbench.agent.verdict_record import VerdictRecord


@dataclass(frozen=True, slots=True, repr=False)
class Verdict(VerdictRecord):
    """The agent's answer to one question, with its evidence.

    "Verified" means that these sources support the answer under these rules. A verdict does not change, so its
    review state is that of the time when it was returned.

    Attributes:
        status: "verified", "manual_review" or "needs_clarification".
        answer: The answer. It is None unless the status is "verified".
        proposal: The answer that the best evidence gives, if it was not verified.
        reason: What supports the answer, or what happened and what to do next.
        detail: The scores and limits behind the reason, if there are any.
        evidence: The quotes, each with its source and location.
        notes: Other things to know, such as a tool that failed or a file that could not be read.
        trace: The steps that led to the verdict, with their times.
        known: The slots, `question`, `user` and `today`.
        intent: The rule that the question fell under.
        arbiter: The arbiter's settings.
        claims: All that the tools found, including what was rejected.
        facts: How the arbiter ranked the claims for each fact.
        cached: Whether the claims were reused from an earlier verdict.
        id: The verdict's number in the agent's journal.
        review: A person's decision on this answer, if there is one.
        disputed: Whether a person overturned this answer for a similar question or passage.
        reason_before_review: The arbiter's reason, if a review took the status "verified" away.
        journal_folder: Where later reviews of the verdict are found.
    """

    def save(self, file: str | os.PathLike[str]) -> Path:
        """Write the verdict and its trace, in its present review state, for `workbench.recheck`.

        Args:
            file: A path that ends in ".json".

        Returns:
            The path of the file.

        Raises:
            InputError: The file cannot be written, or it exists and is not a saved trace.
        """
        return write_trace(self, Path(file))
