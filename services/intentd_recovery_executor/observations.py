"""Reports about devices, and the removal of nodes and clusters."""

from datetime import datetime

from intentd.events import DeviceObserved, Event
from intentd_recovery_executor import approvals, attempts, faults, holds, incidents, waiting
from intentd_recovery_executor.state import (
    APPROVALS,
    DEVICES,
    HELD_NODES,
    INCIDENTS,
    REMOVALS,
    ApprovalState,
    Device,
    IncidentRecord,
    Index,
    Removal,
)
from intentd_recovery_executor.step import Step

_MAX_DETAIL_CHARACTERS = 1000


def on_device(step: Step, event: Event[DeviceObserved]) -> None:
    report = event.data
    report.detail = report.detail and report.detail[:_MAX_DETAIL_CHARACTERS]
    key = faults.device_key(report.node, report.pci_address)
    device = step.get(DEVICES, key)
    removals = step.get_all(REMOVALS, ["", report.node])
    if (device and event.time < device.reported_at) or any(event.time < each.time for each in removals):
        return
    if device is None or device.removed:
        step.tx.index_add(step.index(Index.DEVICES), key)
        step.tx.index_add(step.index(Index.DEVICES, report.node), key)
    device = device or Device(report=report, reported_at=event.time)
    device.report, device.reported_at, device.removed = report, event.time, False
    faults.save_device(step, device)

    if device.incident_id is None:
        faults.open_incident(step, device, event.logged_at)
    else:
        _reconsider(step, step.need(INCIDENTS, device.incident_id), device, event.logged_at)


def remove_node(step: Step, node: str, time: datetime) -> None:
    devices = step.get_all(DEVICES, step.members(Index.DEVICES, node))
    if all(device.reported_at <= time for device in devices):
        _remove(step, node, devices, time)
        holds.abandon(step, node)


def on_node_gone(step: Step, node: str) -> None:
    """The runner has just seen that the node doesn't exist, which outdates every report so far."""
    devices = step.get_all(DEVICES, step.members(Index.DEVICES, node))
    remove_node(step, node, max((device.reported_at for device in devices), default=step.now))


def remove_cluster(step: Step, time: datetime) -> None:
    """Plans and a pause stay: a report isn't trusted to undo them. Standing approvals end, which is safe."""
    _load_held_nodes(step)
    devices = step.get_all(DEVICES, step.members(Index.DEVICES))
    still_there = {device.report.node for device in devices if device.reported_at > time}
    _remove(step, "", [device for device in devices if device.report.node not in still_there], time)
    for node in step.members(Index.HELD_NODES):
        if node not in still_there:
            holds.abandon(step, node)
    for approval in step.get_all(APPROVALS, step.members(Index.STANDING)):
        if approval.sent_at <= time and not still_there:
            approvals.end(step, approval, ApprovalState.LAPSED, "ended when the cluster was removed")


def _load_held_nodes(step: Step) -> None:
    """Each read that misses runs the step again, which is cheap only before it has read every device."""
    nodes = step.members(Index.HELD_NODES)
    for node in nodes:
        step.members(Index.DEVICES, node)
        step.members(Index.QUEUE, node)
    step.get_all(HELD_NODES, nodes)


def _remove(step: Step, name: str, devices: list[Device], time: datetime) -> None:
    earlier = step.get(REMOVALS, name)
    step.put(
        REMOVALS, name, Removal(time=max(time, earlier.time if earlier else time)), keep_for=step.retention
    )
    affected = step.get_all(INCIDENTS, [device.incident_id for device in devices if device.incident_id])
    step.get_all(APPROVALS, {each.approval_id for each in affected if each.approval_id})  # in one read
    for device in devices:
        key = faults.device_key(device.report.node, device.report.pci_address)
        step.tx.index_remove(step.index(Index.DEVICES), key)
        step.tx.index_remove(step.index(Index.DEVICES, device.report.node), key)
        device.removed = True
        faults.save_device(step, device)
    for incident in affected:
        _reconsider(step, incident, faults.device_of(step, incident), time)


def _reconsider(step: Step, incident: IncidentRecord, device: Device, logged_at: datetime) -> None:
    turn = faults.turn_taken(incident, device)
    if turn and incident.attempt:
        attempts.on_turn(step, incident, incident.attempt, turn)
    elif turn:
        faults.follow(step, incident, device, logged_at)
    elif (incident.node_labels, incident.detail) != (device.report.node_labels, device.report.detail):
        relabelled = incident.node_labels != device.report.node_labels
        _relabel(incident, device.report.node_labels, logged_at)
        incident.detail = device.report.detail
        incidents.save(step, incident)
        # Selectors go by labels, and cover only first attempts.
        if relabelled and incident.attempt is None and incident.next_attempt == 1:
            waiting.settle(step, incident)


def _relabel(incident: IncidentRecord, labels: dict[str, str], logged_at: datetime) -> None:
    kept = {label: at for label, at in incident.labelled_at.items() if label in labels}
    changed = [label for label, value in labels.items() if incident.node_labels.get(label) != value]
    incident.node_labels, incident.labelled_at = labels, kept | dict.fromkeys(changed, logged_at)
