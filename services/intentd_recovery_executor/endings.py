"""The three ways in which an attempt ends. Each publishes its outcome once, and passes the node on."""

from intentd.events import ErrorCode, IncidentState, OperationError, OperationReport
from intentd_recovery_executor import faults, holds, incidents, pausing
from intentd_recovery_executor.faults import Turn
from intentd_recovery_executor.state import Attempt, IncidentRecord, Index
from intentd_recovery_executor.step import Step, Task


def succeed(step: Step, incident: IncidentRecord, attempt: Attempt, message: str) -> None:
    device = faults.device_of(step, incident)
    operation = _finish(step, incident, attempt, None)
    faults.close(step, incident, device, IncidentState.SUCCEEDED, message)
    incidents.publish(step, incident, operation, recovered=True)
    pausing.count_attempt(step, failed=False)
    _pass_node_on(step, attempt)
    # Where the Job's word is taken, the last report still shows the old fault. Only a new fault counts.
    if faults.turn_taken(incident, device):
        faults.open_incident(step, device, step.now, after=incident)


def fail(step: Step, incident: IncidentRecord, attempt: Attempt, error: OperationError) -> None:
    device = faults.device_of(step, incident)
    operation = _finish(step, incident, attempt, error)
    incident.failure = f"attempt {attempt.number} failed: {error.message}"
    incidents.move(step, incident, IncidentState.FAILED, incident.failure)
    incidents.publish(step, incident, operation, reason=error.code)
    pausing.count_attempt(step, failed=True)
    _pass_node_on(step, attempt)
    faults.follow(step, incident, device, step.now)


def cancel(step: Step, incident: IncidentRecord, attempt: Attempt, because: str) -> None:
    device = faults.device_of(step, incident)
    operation = _finish(step, incident, attempt, OperationError.of(ErrorCode.CANCELED, because))
    faults.close(step, incident, device, IncidentState.CLEARED, because)
    incidents.publish(step, incident, operation, reason=ErrorCode.CANCELED)
    if faults.turn_taken(incident, device) is Turn.Healthy:
        # The attempt recovered nothing, yet the device's condition must end up true.
        incidents.publish(step, incident, reason=Turn.Healthy.name, recovered=True)
    _pass_node_on(step, attempt)
    faults.open_incident(step, device, step.now, after=incident)


def not_started_in_time(incident: IncidentRecord, attempt: Attempt) -> OperationError:
    seconds = (attempt.start_by - attempt.began_at).total_seconds()
    message = f"no Job was started within {seconds:.0f} s: {incident.message}"
    return OperationError.of(ErrorCode.DRAIN_TIMED_OUT, message)


def _finish(
    step: Step, incident: IncidentRecord, attempt: Attempt, error: OperationError | None
) -> OperationReport:
    task = step.task(Task.ATTEMPT, incident.id)
    step.tx.cancel_call(task)
    step.tx.clear_deadline(task)
    incident.attempt = incident.job = None
    incident.next_attempt = attempt.number + 1
    operation = incidents.report(step, incident, attempt, error)
    step.tx.note("attempt ended", operation=operation.uid, code=error.code if error else "Succeeded")
    return operation


def _pass_node_on(step: Step, attempt: Attempt) -> None:
    # Stopping voids a Job that was only prepared, which a person or a queue controller could else resume.
    may_run = not attempt.job_stopped
    holds.after_attempt(step, attempt.hold.node, attempt.job if may_run else None)
    if step.first(Index.DEVICES, attempt.hold.node) is None:  # the node was removed, and is not back
        holds.abandon(step, attempt.hold.node)
