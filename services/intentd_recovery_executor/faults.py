"""Keeps a device's incident in line with its latest report: opening, clearing and escalating."""

from datetime import datetime
from enum import Enum

from intentd.events import IncidentState
from intentd_recovery_executor import incidents, names, waiting
from intentd_recovery_executor.pausing import load_cluster
from intentd_recovery_executor.selection import COOL_OFF
from intentd_recovery_executor.state import DEVICES, Device, IncidentRecord
from intentd_recovery_executor.step import Step, Task


class Turn(Enum):
    """Why an incident no longer describes its device. The name is a condition's reason."""

    NodeRemoved = "the node was removed"
    Healthy = "the device is healthy again"
    Replaced = "another model of device took its place"
    Escalated = "the fault worsened to survivability, so a new incident replaces this one"


def turn_taken(incident: IncidentRecord, device: Device) -> Turn | None:
    if device.removed:
        return Turn.NodeRemoved
    if device.report.health == "healthy":
        return Turn.Healthy
    if device.report.device_id != incident.device_id:
        return Turn.Replaced
    if device.report.health == "survivability" and incident.fault == "wedged":
        return Turn.Escalated
    return None


def device_key(node: str, pci_address: str) -> str:
    return f"{node}/{pci_address}"


def device_of(step: Step, incident: IncidentRecord) -> Device:
    return step.need(DEVICES, device_key(incident.node, incident.pci_address))


def save_device(step: Step, device: Device) -> None:
    # A reset can make a node leave and rejoin, and that mustn't wipe out its devices' last attempts.
    gone = device.removed and device.incident_id is None
    key = device_key(device.report.node, device.report.pci_address)
    step.put(DEVICES, key, device, keep_for=max(step.retention, COOL_OFF) if gone else None)


def open_incident(
    step: Step, device: Device, opened_at: datetime, after: IncidentRecord | None = None
) -> None:
    """Open one if the device is faulty. `after` is the incident that has just closed on it."""
    report = device.report
    if device.removed or report.health == "healthy":
        return
    load_cluster(step)  # so that a pause after a loss of state shows before anyone approves
    incident = IncidentRecord(
        id=names.incident_id(step.cluster, report.node, report.pci_address, step.tx.next_revision()),
        cluster=step.cluster,
        node=report.node,
        pci_address=report.pci_address,
        device_id=report.device_id,
        state=IncidentState.MISSING_PLAN,
        fault=report.health,
        detail=report.detail,
        node_labels=report.node_labels,
        opened_at=opened_at,
        earlier_attempt_at=device.last_attempt_at,
        condition=after.condition if after else None,
    )
    if after and turn_taken(after, device) is Turn.Escalated:
        incident.past_jobs, incident.jobs = list(after.past_jobs), list(after.jobs)
    device.incident_id = incident.id
    save_device(step, device)
    incidents.add(step, incident)
    waiting.settle(step, incident)


def close(step: Step, incident: IncidentRecord, device: Device, state: IncidentState, message: str) -> None:
    if incident.approved:
        waiting.uncover(step, incident)
        incident.approval_id = incident.actor = None
    step.tx.clear_deadline(step.task(Task.COOL_OFF, incident.id))
    incidents.move(step, incident, state, message)
    device.incident_id = None
    save_device(step, device)


def follow(step: Step, incident: IncidentRecord, device: Device, reported_at: datetime) -> None:
    """Close an incident with no open attempt if its device has taken a turn, and open any that is due."""
    if turn := turn_taken(incident, device):
        close(step, incident, device, IncidentState.CLEARED, turn.value)
        incidents.publish(step, incident, reason=turn.name, recovered=turn is Turn.Healthy)
        open_incident(step, device, reported_at, after=incident)
