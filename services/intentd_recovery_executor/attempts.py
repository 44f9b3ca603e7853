"""An attempt from its beginning to a Job that is ready to start, and what can interrupt it at any stage."""

from datetime import timedelta

from pydantic import BaseModel

from intentd import metrics
from intentd.events import ErrorCode, IncidentState, OperationError
from intentd_recovery_executor import endings, faults, holds, incidents, jobs, names, verdicts, waiting
from intentd_recovery_executor.calls import (
    DrainNode,
    HoldNode,
    PrepareJob,
    Refusal,
    RunnerCall,
    Trouble,
    gist,
)
from intentd_recovery_executor.config import REFLASH
from intentd_recovery_executor.pausing import load_cluster
from intentd_recovery_executor.runners.protocol import Drain, DrainState, DrainStatus, JobRef, JobSpec
from intentd_recovery_executor.state import Approval, Attempt, IncidentRecord, Plan, Stage
from intentd_recovery_executor.step import Step, Task

_HOLD_AGAIN_AFTER = timedelta(seconds=1)
_DRAIN_TRUSTED_FOR = timedelta(seconds=60)
_BEFORE_START = (Stage.PREPARING, Stage.PAUSED, Stage.READY, Stage.STARTING, Stage.DRAINING_AGAIN)


def begin(step: Step, incident: IncidentRecord, plan: Plan, approval: Approval) -> None:
    """Use up the approval and take the node, in one commit."""
    step.tx.traceparent = approval.traceparent
    waiting.uncover(step, incident, used=True)
    reflash = incident.recovery_type == REFLASH
    firmware = plan.firmware if reflash else None
    attempt = incident.attempt = Attempt(
        number=incident.next_attempt,
        began_at=step.now,
        start_by=step.now + timedelta(seconds=plan.drain.timeout_seconds),
        hold=holds.take(step, incident),
        drains=plan.drain.enable and not reflash,
        namespaces_to_skip=plan.drain.namespaces_to_skip,
        spec=JobSpec(
            cluster=step.cluster,
            name=_job_name(step, incident),
            node=incident.node,
            pci_address=incident.pci_address,
            recovery_type=incident.recovery_type or plan.default_reset_type,
            timeout_seconds=plan.timeouts.reflash_seconds if reflash else plan.timeouts.reset_seconds,
            image=plan.image,
            firmware_file=firmware.file if firmware else None,
            firmware_image=firmware.image if firmware else None,
        ),
        verify_seconds=plan.timeouts.verify_seconds,
        comment=approval.request.comment,
        labels=approval.request.labels,
        traceparent=approval.traceparent,
    )
    device = faults.device_of(step, incident)
    device.last_attempt_at = step.now
    faults.save_device(step, device)
    step.tx.measure(metrics.ATTEMPTS, 1, "reflash" if reflash else "reset")
    step.tx.note("attempt began", cluster=step.cluster, job=attempt.spec.name, actor=incident.actor)
    step.tx.set_deadline(step.task(Task.ATTEMPT, incident.id), attempt.start_by)
    _hold(step, incident, attempt)


def on_result(
    step: Step, incident: IncidentRecord, attempt: Attempt, call: RunnerCall, result: BaseModel
) -> None:
    """Hold, drain, prepare. Each is a commit apart, so an old owner can make only the call that it had."""
    task = step.task(Task.ATTEMPT, incident.id)
    again = call.replace(known=gist(result))
    match call, result:
        case _, Trouble(message=cause):
            incidents.update(step, incident, f"the runner can't be reached: {cause}")
            step.tx.call(task, again)
        case _, Refusal(message=cause):
            error = OperationError.of(ErrorCode.JOB_FAILED, f"the runner refused the Job: {cause}")
            endings.fail(step, incident, attempt, error)
        case _, JobRef() as job:
            attempt.job = job
            _ready(step, incident, attempt)
        case _, DrainStatus(state=DrainState.BLOCKED, blocked_by=blockers):
            incidents.update(step, incident, f"the drain is waiting for: {blockers}")
            step.tx.call(task, again)
        case _, DrainStatus(state=DrainState.HOLD_LOST):
            incidents.update(step, incident, "the node's hold was removed, and is being put back")
            later = step.now + _HOLD_AGAIN_AFTER
            step.tx.call(task, HoldNode(cluster=step.cluster, hold=attempt.hold, not_before=later))
        case HoldNode(), _ if attempt.drains:
            skipped = tuple(attempt.namespaces_to_skip)
            drain = Drain(hold=attempt.hold, pci_address=incident.pci_address, namespaces_to_skip=skipped)
            step.tx.call(task, DrainNode(cluster=step.cluster, drain=drain))
        case _:
            if attempt.drains:
                attempt.empty_until = step.now + _DRAIN_TRUSTED_FOR
                incidents.save(step, incident)
            if attempt.start_asked_at:  # it may have run, so it must not be prepared again
                _ready(step, incident, attempt)
            else:
                step.tx.call(task, PrepareJob(cluster=step.cluster, spec=attempt.spec))


def on_start(step: Step, incident: IncidentRecord, attempt: Attempt) -> None:
    """The one place that starts a Job. It also runs when the cluster is paused or resumed."""
    if attempt.stage not in _BEFORE_START or step.now >= attempt.start_by:
        return
    if _cancel_if_forgotten(step, incident, attempt):
        return
    if not load_cluster(step).paused:
        stale = attempt.empty_until is not None and step.now >= attempt.empty_until
        if attempt.stage is Stage.PAUSED or (attempt.stage is Stage.READY and stale):
            _hold(step, incident, attempt)  # the node may not have stayed empty
        elif attempt.stage is Stage.READY:
            jobs.start(step, incident, attempt)
    elif incident.state is IncidentState.IN_PROGRESS:
        jobs.hold_back(step, incident, attempt)
    else:
        attempt.stage = Stage.PAUSED
        step.tx.cancel_call(step.task(Task.ATTEMPT, incident.id))  # no more evictions
        incidents.update(step, incident, "recovery is paused")


def on_deadline(step: Step, incident: IncidentRecord, attempt: Attempt) -> None:
    if _cancel_if_forgotten(step, incident, attempt):
        return
    match incident.state:
        case IncidentState.DRAINING:
            endings.fail(step, incident, attempt, endings.not_started_in_time(incident, attempt))
        case IncidentState.IN_PROGRESS:
            jobs.on_deadline(step, incident, attempt)
        case _:
            verdicts.on_verify_deadline(step, incident, attempt)


def on_turn(step: Step, incident: IncidentRecord, attempt: Attempt, turn: faults.Turn) -> None:
    """The device has healed, worsened or gone. A Job that has started is left to reach its verdict."""
    match incident.state:
        case IncidentState.DRAINING:
            endings.cancel(step, incident, attempt, turn.value)
        case IncidentState.IN_PROGRESS:
            jobs.void(step, incident, attempt, turn.value)
        case _:
            verdicts.verify(step, incident, attempt)


def _job_name(step: Step, incident: IncidentRecord) -> str:
    lost_at = step.tx.state_lost_at
    was_open = lost_at is not None and incident.opened_at <= lost_at
    return names.job_name(incident.id, incident.next_attempt, lost_at if was_open else None)


def _ready(step: Step, incident: IncidentRecord, attempt: Attempt) -> None:
    attempt.stage = Stage.READY
    incidents.save(step, incident)
    step.tx.start_later(step.task(Task.ATTEMPT, incident.id))


def _cancel_if_forgotten(step: Step, incident: IncidentRecord, attempt: Attempt) -> bool:
    """An older copy of the state can bring back an attempt from before its Job, which has since run."""
    lost_at = step.tx.state_lost_at
    if attempt.start_asked_at or lost_at is None or attempt.began_at > lost_at:
        return False
    endings.cancel(step, incident, attempt, "state was lost during the attempt, so its Job may have run")
    return True


def _hold(step: Step, incident: IncidentRecord, attempt: Attempt) -> None:
    """Once a start has been asked for, the attempt stays `in-progress`: only voiding can end it unstarted."""
    attempt.stage = Stage.DRAINING_AGAIN if attempt.start_asked_at else Stage.PREPARING
    step.tx.call(step.task(Task.ATTEMPT, incident.id), HoldNode(cluster=step.cluster, hold=attempt.hold))
    doing = "holding and draining" if attempt.drains else "holding"
    state = IncidentState.IN_PROGRESS if attempt.start_asked_at else IncidentState.DRAINING
    incidents.update(step, incident, f"{doing} node {incident.node}", state)
