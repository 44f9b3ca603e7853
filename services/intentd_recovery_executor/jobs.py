"""An attempt that is `in-progress`: from asking for the Job's start to its verdict.

Once a start has been asked for, any replica, even one that has lost the cluster, may still make it. So only
the runner's answer to `void` shows that the Job never ran.
"""

from datetime import timedelta

from intentd.events import ErrorCode, IncidentState, OperationError
from intentd.times import rfc3339
from intentd_recovery_executor import endings, incidents, verdicts
from intentd_recovery_executor.calls import FollowJob, StartJob, Trouble, gist
from intentd_recovery_executor.runners.protocol import JobPhase, JobRef, JobStatus
from intentd_recovery_executor.state import Attempt, IncidentRecord, Stage
from intentd_recovery_executor.step import Step, Task

_RETRY_START_AFTER = timedelta(seconds=1)
_LOOK_AGAIN_AFTER = timedelta(seconds=60)
_UNSTARTED = (Stage.READY, Stage.STARTING, Stage.DRAINING_AGAIN)


def start(step: Step, incident: IncidentRecord, attempt: Attempt) -> None:
    first_try = attempt.start_asked_at is None
    attempt.stage, attempt.start_asked_at = Stage.STARTING, step.now
    incident.job = attempt.spec.name
    not_after = min(attempt.start_by, attempt.empty_until or attempt.start_by)
    call = StartJob(cluster=step.cluster, job=_job(attempt), not_after=not_after)
    step.tx.call(step.task(Task.ATTEMPT, incident.id), call)
    message = f"starting Job {incident.job}" if first_try else incident.message
    incidents.update(step, incident, message, IncidentState.IN_PROGRESS)


def hold_back(step: Step, incident: IncidentRecord, attempt: Attempt) -> None:
    """Withdraw a start or a second drain that is still owed, and see whether the Job was started."""
    if attempt.stage is not Stage.READY:
        attempt.stage = Stage.READY
        _follow(step, incident, attempt)
    incidents.update(step, incident, "recovery is paused")


def void(step: Step, incident: IncidentRecord, attempt: Attempt, canceled_because: str | None = None) -> None:
    """Stop the Job from starting, unless it is known to have."""
    if attempt.stage in _UNSTARTED:
        attempt.stage, attempt.canceled_because = Stage.VOIDING, canceled_because
        incidents.save(step, incident)
        step.tx.set_deadline(step.task(Task.ATTEMPT, incident.id), incidents.verdict_due(step, attempt))
        _follow(step, incident, attempt)


def on_deadline(step: Step, incident: IncidentRecord, attempt: Attempt) -> None:
    if attempt.stage in _UNSTARTED:
        void(step, incident, attempt)
        return
    # A real verdict wins, so the deadline decides nothing by itself. The answer to this look does.
    task = step.task(Task.ATTEMPT, incident.id)
    step.tx.call(task, _following(step, attempt).replace(last_look=True))
    step.tx.set_deadline(task, step.now + _LOOK_AGAIN_AFTER)


def on_result(
    step: Step,
    incident: IncidentRecord,
    attempt: Attempt,
    call: StartJob | FollowJob,
    result: JobStatus | Trouble,
) -> None:
    job = f"Job {attempt.spec.name}"
    if isinstance(result, Trouble):
        _wait(step, incident, attempt, call, result, f"{job} can't be reached: {result.message}")
        return
    attempt.job_stopped = result.stopped
    match result.phase:
        case JobPhase.SUCCEEDED:
            verdicts.deliver(step, incident, attempt, "succeeded", f"{job} succeeded", result)
        case JobPhase.FAILED:
            verdicts.deliver(step, incident, attempt, "failed", _describe_failure(attempt, result), result)
        case JobPhase.VOIDED:
            _never_ran(step, incident, attempt)
        case JobPhase.PREPARED:
            _wait(step, incident, attempt, call, result, incident.message)
        case JobPhase.RUNNING:
            _note(step, attempt, result)
            _wait(step, incident, attempt, call, result, f"{job} is running{_why(result)}")
        case JobPhase.MISSING:
            _note(step, attempt, result)
            _wait(step, incident, attempt, call, result, f"{job} has disappeared")


def _note(step: Step, attempt: Attempt, status: JobStatus) -> None:
    attempt.stage = Stage.RUNNING
    attempt.job_missing = status.phase is JobPhase.MISSING
    started_at = status.started_at or (attempt.start_asked_at if attempt.job_missing else None) or step.now
    assumed = started_at + timedelta(seconds=attempt.spec.timeout_seconds)
    attempt.job_deadline = status.deadline or attempt.job_deadline or assumed
    attempt.first_job_deadline = attempt.first_job_deadline or attempt.job_deadline
    if status.reason and step.now < attempt.job_deadline:
        attempt.job_stall = status.reason


def _wait(
    step: Step,
    incident: IncidentRecord,
    attempt: Attempt,
    call: StartJob | FollowJob,
    result: JobStatus | Trouble,
    message: str,
) -> None:
    """There is no verdict from the runner: give one if the time is up, or else go on watching."""
    task = step.task(Task.ATTEMPT, incident.id)
    due = incidents.verdict_due(step, attempt)
    if isinstance(call, FollowJob) and call.last_look and due <= step.now:
        _give_up(step, incident, attempt, result)
        return
    incidents.update(step, incident, message)
    if attempt.stage is Stage.STARTING:
        # The start didn't take, or it may have. Look before asking again.
        attempt.stage = Stage.READY
        later = step.now + _RETRY_START_AFTER
        step.tx.call(task, _following(step, attempt).replace(not_before=later))
        return
    _follow(step, incident, attempt, result)
    if attempt.stage is not Stage.READY:
        step.tx.set_deadline(task, due)
    elif isinstance(result, JobStatus):
        step.tx.start_later(task)


def _give_up(step: Step, incident: IncidentRecord, attempt: Attempt, result: JobStatus | Trouble) -> None:
    job = f"Job {attempt.spec.name}"
    deadline = rfc3339(incidents.verdict_due(step, attempt) - step.grace)
    if attempt.job_missing:
        message = (
            f"{job} disappeared with no verdict, and its deadline, {deadline}, has passed; it may have run"
        )
        verdicts.deliver(step, incident, attempt, "missing", message, None)
        return
    status = result if isinstance(result, JobStatus) else None
    cause = f": {result.message}" if isinstance(result, Trouble) else _why(result, attempt.job_stall)
    message = f"{job} gave no verdict by its deadline, {deadline}{cause}"
    verdicts.deliver(step, incident, attempt, "overdue", message, status)


def _never_ran(step: Step, incident: IncidentRecord, attempt: Attempt) -> None:
    if attempt.canceled_because:
        endings.cancel(step, incident, attempt, attempt.canceled_because)
    elif attempt.stage is Stage.VOIDING:
        endings.fail(step, incident, attempt, endings.not_started_in_time(incident, attempt))
    else:
        message = f"Job {attempt.spec.name} was made void by something else before it could start"
        endings.fail(step, incident, attempt, OperationError.of(ErrorCode.JOB_FAILED, message))


def _follow(
    step: Step, incident: IncidentRecord, attempt: Attempt, last: JobStatus | Trouble | None = None
) -> None:
    call = _following(step, attempt).replace(known=gist(last) if last else None)
    step.tx.call(step.task(Task.ATTEMPT, incident.id), call)


def _following(step: Step, attempt: Attempt) -> FollowJob:
    voiding = attempt.stage is Stage.VOIDING
    return FollowJob(cluster=step.cluster, job=_job(attempt), action="void" if voiding else "inspect")


def _job(attempt: Attempt) -> JobRef:
    if attempt.job is None:
        raise LookupError(f"Job {attempt.spec.name} has not been prepared")
    return attempt.job


def _describe_failure(attempt: Attempt, status: JobStatus) -> str:
    if status.exit_code is None:
        return f"Job {attempt.spec.name} failed{_why(status, attempt.job_stall)}"
    return f"Job {attempt.spec.name} failed with exit code {status.exit_code}{_why(status)}"


def _why(status: JobStatus, earlier: str = "") -> str:
    present = f": {status.reason}" if status.reason else ""
    return present if earlier in status.reason else f"{present} (earlier: {earlier})"
