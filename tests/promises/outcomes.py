"""P1 and P2: everything ends, and ends once."""

from intentd.events import INTENT_TOPICS, DeadLetterReason, ErrorCode, Topic
from tests.promises.evidence import code_of, grouped


def one_outcome(evidence):
    yield from _repeats_are_copies(evidence)
    yield from _every_record_is_answered(evidence)
    for uid, events in grouped(evidence.published[Topic.OUTCOMES], lambda event: event.data.uid).items():
        outcome = events[0].data
        if len(events) > 1:
            yield "second-outcome", f"{uid} ended as {[code_of(event.data) for event in events]}"
        if uid not in evidence.intents and uid not in evidence.attempts:
            yield "outcome-from-nowhere", f"nobody asked for {uid}"
        if any(change.data.revision > outcome.revision for change in evidence.changes[uid]):
            yield "changed-after-its-end", uid
        if code_of(outcome) == ErrorCode.INTERNAL_ERROR:
            yield "internal-error", f"{uid}: {outcome.error.message}"
    for uid in evidence.attempts:
        if uid not in evidence.outcomes:
            yield "lost-outcome", uid


def _repeats_are_copies(evidence):
    for topic, events in evidence.copies.items():
        for event_id, copies in grouped(events, lambda event: event.id).items():
            if any(copy.data != copies[0].data for copy in copies[1:]):
                yield "repeat-differs", f"{event_id} on {topic} has two contents"


def _every_record_is_answered(evidence):
    letters = grouped(
        (event.data for event in evidence.published[Topic.DEAD_LETTERS]),
        lambda letter: (letter.origin_topic, letter.partition, letter.offset),
    )
    for (topic, partition, offset), found in letters.items():
        if len(found) > 1:
            yield "second-dead-letter", f"{topic}/{partition}/{offset}"
        if found[0].reason == DeadLetterReason.INTERNAL_ERROR:
            yield "internal-error", f"{topic}/{partition}/{offset}: {found[0].message}"
    for sent in evidence.sent:
        place = (sent.record.topic, sent.record.partition, sent.record.offset)
        reasons = [letter.reason for letter in letters.get(place, ())]
        if sent.event is None:
            if not reasons:
                yield "lost-dead-letter", f"unreadable record {place}"
        elif sent.topic in INTENT_TOPICS and reasons != [DeadLetterReason.TOO_OLD]:
            outcome = evidence.outcomes.get(sent.uid)
            if outcome is None:
                yield "lost-outcome", sent.uid
            elif outcome.fingerprint == sent.event.fingerprint():
                if reasons:
                    yield "needless-dead-letter", f"{sent.uid} at {place}: {reasons}"
            elif DeadLetterReason.ID_REUSED not in reasons:
                yield "lost-dead-letter", f"{place} reuses the id of {sent.uid}"


def nothing_waits_for_ever(evidence):
    history = evidence.history
    for what in history.left_open:
        yield "left-open", what
    for uid, changes in evidence.changes.items():
        if not changes[-1].data.status.ended:
            yield "left-open", f"{uid} was last {changes[-1].data.status}: {changes[-1].data.message}"
        # An operation's deadlines are counted from these.
        for field in ("start_time", "offer_time", "rollout_deadline"):
            if len({getattr(change.data, field) for change in changes} - {None}) > 1:
                yield "deadline-reset", f"{field} of {uid} moved"
    first_seen = {}
    for snapshot in history.snapshots:
        timed = {(waiting.service, waiting.uid) for waiting in snapshot if waiting.deadline}
        for waiting in snapshot:
            if not waiting.deadline and (waiting.service, waiting.behind) not in timed:
                yield "no-deadline", f"{waiting.service} has none for {waiting.uid}"
            earlier = first_seen.setdefault((waiting.service, waiting.uid, waiting.state), waiting.deadline)
            if earlier != waiting.deadline:
                yield "deadline-reset", f"{waiting.uid} was due at {earlier}, then at {waiting.deadline}"
