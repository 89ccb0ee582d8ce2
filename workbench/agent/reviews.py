"""Review states: which of the stored reviews decides a verdict, and which of them an export needs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from workbench.agent.review_matching import SubjectMatch, evidence_match, plain_text, subject_match, subject_of
from workbench.agent.verdict_record import AnyVerdict, Review, VerdictRecord
from workbench.config.agent import ExportedReview, ReviewSubject
from workbench.retrieval.documents import content_hash


@dataclass(frozen=True, slots=True)
class StoredReview:
    """A review with its subject. `user` asked the reviewed question. `id` is None for a review from a YAML file."""

    subject: ReviewSubject
    review: Review
    user: str | None = None
    id: int | None = None


def _visible_part(stored: StoredReview, user: str | None) -> Review:
    """The reviewer may have typed what only the original user is allowed to know."""
    return stored.review if stored.user == user else Review(stored.review.accepted)


class Reviews:
    """The reviews in force, oldest first: those that came with the settings, then those of the journal."""

    def __init__(self, exported: Sequence[ExportedReview], journal: Sequence[StoredReview]) -> None:
        imported = (StoredReview(item.subject, Review(item.state == "accepted", item.answer)) for item in exported)
        self._stored = [*imported, *journal]

    def matching(self, verdict: VerdictRecord) -> Iterator[tuple[StoredReview, SubjectMatch]]:
        """Yield the reviews that bear on a verdict, newest first, each with how closely it matches."""
        if not self._stored:
            return
        current = subject_of(verdict)
        user = verdict.user
        for stored in reversed(self._stored):
            # With no answer there is no shared evidence, and a match would reveal what another user has asked.
            if not current.answers and stored.user != user:
                continue
            if match := subject_match(stored.subject, current, verdict):
                yield stored, match

    def applied_to(self, verdict: AnyVerdict) -> AnyVerdict:
        """Return the verdict in its present review state.

        An overturn beats any acceptance. An overturn that is only similar makes the verdict disputed, until a
        reviewer accepts this very question.
        """
        overturns: list[StoredReview] = []
        acceptances: list[StoredReview] = []
        disputed = False
        for stored, match in self.matching(verdict):
            if match == "same" and stored.review.accepted:
                acceptances.append(stored)
            elif match == "same":
                overturns.append(stored)
            elif not stored.review.accepted and not acceptances:
                disputed = True
        deciding = overturns or ([] if disputed else acceptances)
        reviews = [_visible_part(stored, verdict.user) for stored in deciding]
        # A later review with nothing typed does not discard what an earlier reviewer typed.
        review = max(reviews, key=lambda review: review.answer is not None, default=None)
        return verdict.with_review(review, disputed=disputed and review is None)

    def version(self) -> str:
        """Return a digest of the overturns, or an empty text if there are none."""
        subjects = {stored.subject.model_dump_json() for stored in self._stored if not stored.review.accepted}
        return content_hash("".join(sorted(subjects))) if subjects else ""

    def for_export(self) -> list[ExportedReview]:
        """Return the reviews that another agent needs in order to give the same statuses.

        No user or reviewer is named. A typed answer is included only if the question was asked with no user.
        """
        overturns = [stored.subject for stored in self._stored if not stored.review.accepted]
        exported: dict[str, ExportedReview] = {}
        for stored in self._stored:
            subject = stored.subject
            review = _visible_part(stored, None)
            if not subject.answers and not review.answer:
                continue
            if review.accepted and not any(evidence_match(overturn, subject) for overturn in overturns):
                continue
            state = "accepted" if review.accepted else "overturned"
            entry = ExportedReview(state=state, answer=review.answer, subject=subject)
            key = entry.model_dump_json()
            exported.pop(key, None)  # The order matters, so a repeated review takes the later place.
            exported[key] = entry
        return list(exported.values())


def stricter_review(original: VerdictRecord, updated: AnyVerdict) -> AnyVerdict:
    """Return `updated`, but in the review state of `original` if that is an objection which `updated` lacks."""
    if original.review_state in ("overturned", "disputed") and updated.review_state != "overturned":
        return updated.with_review(original.review, disputed=original.disputed)
    return updated


def new_review(verdict: VerdictRecord, *, accepted: bool, answer: str | None, reviewer: str | None) -> Review:
    """Return the review to store when a person accepts or overturns a verdict that is in its present review state.

    Accepting with a different answer is an overturn, and accepting an overturned verdict confirms the overturn.
    A typed answer is kept in every case, except that the overturned answer cannot be its own correction.
    """
    review = Review(accepted, None if answer is None else str(answer).strip() or None, reviewer)
    agent_answer = verdict.answer or verdict.proposal or ""
    corrected = review.answer is not None and plain_text(review.answer) != plain_text(agent_answer)
    if corrected:
        return review._replace(accepted=False)
    if verdict.review_state == "overturned":
        return Review(False, None, reviewer)
    return review
