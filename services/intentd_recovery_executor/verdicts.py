"""A Job's verdict, and the check of the device that follows a good one."""

from datetime import timedelta

from intentd import metrics
from intentd.events import ErrorCode, IncidentState, JobVerdict, OperationError, Verdict
from intentd.events.reports import VERDICT_ERRORS
from intentd_recovery_executor import endings, faults, incidents
from intentd_recovery_executor.faults import Turn
from intentd_recovery_executor.names import device_resource
from intentd_recovery_executor.runners.protocol import MAX_OUTPUT_CHARACTERS, JobStatus
from intentd_recovery_executor.state import Attempt, IncidentRecord, PastJob, Stage
from intentd_recovery_executor.step import Step, Task

_JOBS_KEPT_IN_DETAIL = 10


def deliver(
    step: Step,
    incident: IncidentRecord,
    attempt: Attempt,
    verdict: Verdict,
    message: str,
    status: JobStatus | None,
) -> None:
    error = OperationError.of(VERDICT_ERRORS[verdict], message) if verdict in VERDICT_ERRORS else None
    if error is None:
        attempt.stage = Stage.VERIFYING
        attempt.verify_by = step.now + timedelta(seconds=attempt.verify_seconds)
        step.tx.set_deadline(step.task(Task.ATTEMPT, incident.id), attempt.verify_by)
    past = PastJob(
        name=attempt.spec.name,
        recovery_type=attempt.spec.recovery_type,
        verdict=verdict,
        message=message,
        ended_at=step.now,
        exit_code=status.exit_code if status else None,
        output=status.output[-MAX_OUTPUT_CHARACTERS:] if status else "",
    )
    incident.job = None
    incident.past_jobs.append(past.name)
    incident.jobs = [*incident.jobs, past][-_JOBS_KEPT_IN_DETAIL:]
    step.tx.measure(metrics.VERDICTS, 1, verdict)
    step.tx.publish(
        JobVerdict(
            cluster=step.cluster,
            resource=device_resource(incident.node, incident.pci_address),
            operation=incidents.report(step, incident, attempt, error),
            incident_id=incident.id,
            attempt=attempt.number,
            job=past.name,
            verdict=verdict,
            message=message,
        )
    )
    if error:
        endings.fail(step, incident, attempt, error)
    elif attempt.verify_seconds == 0:
        endings.succeed(step, incident, attempt, f"{message}, and the plan takes its word")
    else:
        incidents.update(step, incident, f"{message}; waiting for a healthy report", IncidentState.VERIFYING)
        verify(step, incident, attempt)


def verify(step: Step, incident: IncidentRecord, attempt: Attempt) -> None:
    """End a verifying attempt if the device's latest report settles it."""
    match faults.turn_taken(incident, faults.device_of(step, incident)):
        case Turn.Healthy:
            endings.succeed(
                step, incident, attempt, f"the device is healthy after {attempt.spec.recovery_type}"
            )
        case Turn.Escalated:
            _fault_persists(step, incident, attempt, "the device now reports survivability")
        case Turn() as turn:
            endings.cancel(step, incident, attempt, turn.value)


def on_verify_deadline(step: Step, incident: IncidentRecord, attempt: Attempt) -> None:
    symptom = f"the device wasn't reported healthy within {attempt.verify_seconds} s"
    _fault_persists(step, incident, attempt, f"{symptom}; it may not support {attempt.spec.recovery_type}")


def _fault_persists(step: Step, incident: IncidentRecord, attempt: Attempt, symptom: str) -> None:
    message = f"Job {attempt.spec.name} succeeded, but {symptom}"
    endings.fail(step, incident, attempt, OperationError.of(ErrorCode.FAULT_PERSISTS, message))
