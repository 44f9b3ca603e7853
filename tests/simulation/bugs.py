"""Bugs to plant in the real code, each with the promise that it breaks and the anomaly that shows it."""

from typing import NamedTuple

from intentd.adapters.memory_store import MemoryStore
from intentd.runtime.ledger import Ledger
from intentd.runtime.rounds import Rounds
from intentd.runtime.shard import Shard
from intentd_operation_tracker import lifecycle, reports
from intentd_recovery_executor import approvals, attempts, endings, incidents
from intentd_recovery_executor.runners.memory import MemoryRunner
from intentd_version_resolver.judging import Judge
from tests.simulation.planting import Edit


class Bug(NamedTuple):
    promise: str
    anomaly: str
    edit: Edit
    work: str
    faults: tuple[str, ...] = ()
    """With `work`, it narrows the search to where the bug is, which keeps the tests short."""


BUGS = {
    "no epoch check": Bug(
        "P1",
        "second-outcome",
        Edit(MemoryStore.commit, "if epoch != stored.head.epoch:", "if False:"),
        "upgrades",
        ("old owner",),
    ),
    "the stored outbox is not published after a crash": Bug(
        "P1",
        "lost-outcome",
        Edit(Ledger.publish_stored_outbox, "if stored:", "if False:"),
        "upgrades",
        ("crash",),
    ),
    "no deadline until the resolver answers": Bug(
        "P2",
        "no-deadline",
        Edit(
            lifecycle.Lifecycle._offer,
            "self.update(tx, tracked)",
            "self.update(tx, tracked); tx.clear_deadline(tracked.operation.uid)",
        ),
        "upgrades",
    ),
    "the next in the queue is never offered": Bug(
        "P2",
        "left-open",
        Edit(lifecycle.Lifecycle._dequeue, "if operation.offer_time and queue.uids:", "if False:"),
        "upgrades",
    ),
    "a graph outage is a rejection": Bug(
        "P3",
        "outage-blamed-on-user",
        Edit(
            Judge._await_graph,
            'report_waiting(tx, resource, offer, "GraphUnavailable", outage)',
            'return offers.fail(tx, resource, "", OperationError.of(ErrorCode.INVALID_REQUEST_CONTENT, outage))',
        ),
        "upgrades",
        ("graph outage",),
    ),
    "a rejection is retried": Bug(
        "P3",
        "user-error-kept-waiting",
        Edit(
            Judge._reject,
            'offers.fail(tx, resource, "VersionUpgradeNotAccepted", error)',
            'report_waiting(tx, resource, offer, "Retrying", error.message)',
        ),
        "upgrades",
    ),
    "no generation check": Bug(
        "P4",
        "unfounded-failure",
        Edit(reports._is_news, "named.generation != operation.generation", "False"),
        "upgrades",
        ("stale condition",),
    ),
    "a Job that may have started is not voided": Bug(
        "P5",
        "job-after-the-end",
        Edit(
            attempts.on_turn,
            "jobs.void(step, incident, attempt, turn.value)",
            "endings.cancel(step, incident, attempt, turn.value)",
        ),
        "recoveries",
    ),
    "a Job's claim can be used twice": Bug(
        "P6",
        "second-run",
        Edit(MemoryRunner.start, "found.run is None and ", ""),
        "recoveries",
        ("crash at a Job's start",),
    ),
    "a second click is a retry": Bug(
        "P6",
        "attempt-without-approval",
        Edit(approvals._named, "if request.attempt != incident.next_attempt:", "if False:"),
        "recoveries",
    ),
    "the plan's deadline for the Job's": Bug(
        "P7",
        "failed-early",
        Edit(
            incidents.verdict_due,
            "own = attempt.first_job_deadline if attempt.job_missing else attempt.job_deadline",
            "from intentd_recovery_executor.state import PLANS; plan = step.get(PLANS, '0xe20b'); "
            "own = attempt.job_deadline and plan and attempt.job_deadline + "
            "timedelta(seconds=plan.timeouts.reset_seconds - attempt.spec.timeout_seconds)",
        ),
        "recoveries",
    ),
    "a node is freed with its Job's verdict": Bug(
        "P8",
        "freed-while-running",
        Edit(endings._pass_node_on, "attempt.job if may_run else None", "None"),
        "recoveries",
    ),
    "intents are read before facts": Bug(
        "P9",
        "intent-overtook-fact",
        Edit(Rounds._catch_up, "for topic in ends:", "for topic in reversed(ends):"),
        "upgrades",
        ("lag",),
    ),
    "deadlines fire before the backlog is read": Bug(
        "P9",
        "deadline-overtook-answer",
        Edit(
            Shard._own,
            "with suppress(Stopped):",
            "with suppress(Stopped):\n            await rounds._fire('deadlines', self._context.clock.now)",
        ),
        "upgrades",
        ("whole service down",),
    ),
    "a Job starts although recovery is paused": Bug(
        "P9",
        "start-overtook-stop",
        Edit(attempts.on_start, "if not load_cluster(step).paused:", "if True:"),
        "recoveries",
    ),
}
