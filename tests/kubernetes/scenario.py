"""One faulty GPU's story, told to the running services through Kafka and Kubernetes alone."""

import itertools

from intentd.events import ApplyRecoveryPlan, ApproveRecovery, ConditionChanged, OperationEnded
from intentd_recovery_executor.runners.protocol import JobRef
from tests.harness.control_plane import NAMESPACE
from tests.kubernetes.gpu_node import CLUSTER, IMAGE, OUR_TAINT, WEDGED, device
from tests.unit.runners.waiting import until

_device_models = itertools.count(0xE000)


class Scenario:
    """It has a device model, and so a plan, of its own. `outputs` grows as the services publish."""

    def __init__(self, client, outputs, node):
        self.node = node
        self._client = client
        self._outputs = outputs
        self._device_id = hex(next(_device_models))
        self._incident_id = None

    async def apply_plan(self, **fields):
        plan = {"name": self.node.name, "device_id": self._device_id, "default_reset_type": "slot"}
        await self._succeed(ApplyRecoveryPlan(cluster=CLUSTER, image=IMAGE, **plan, **fields))

    def set_device_taints(self, *taints):
        self.node.publish(device(*taints, device_id=self._device_id))

    async def wedge(self, **plan):
        await self.apply_plan(**plan)
        self.set_device_taints(WEDGED)
        self._incident_id = (await self.incident("waiting-approval")).id

    async def approve(self):
        await self._succeed(ApproveRecovery(cluster=CLUSTER, incident_id=self._incident_id, actor="on-call"))

    async def run_job(self, **plan):
        """Take a wedged GPU as far as a running pod, and return the Job's reference and the pod."""
        await self.wedge(**plan)
        await self.approve()
        return await self.running_job()

    async def running_job(self):
        (job,) = await until(self.node.jobs)
        name, uid = job.metadata.name, job.metadata.uid
        self.node.kubelet.run(pod := await self.node.pod_of(name))
        return JobRef(cluster=CLUSTER, name=name, node=self.node.name, place=NAMESPACE, uid=uid), pod

    async def incident(self, state, saying=""):
        def latest():
            incidents = [each.incident for each in self._conditions() if each.incident]
            return incidents[-1] if incidents else None

        return await until(latest, lambda seen: seen and seen.state == state and saying in seen.message)

    async def hold(self, status, saying=""):
        def latest():
            holds = [each.condition for each in self._conditions() if each.condition.type == "NodeHeld"]
            return holds[-1] if holds else None

        return await until(latest, lambda seen: seen and seen.status == status and saying in seen.message)

    def outcomes(self):
        name = f"{self._incident_id}/1"
        return [each for each in self._outputs if isinstance(each, OperationEnded) and each.name == name]

    async def ends(self, code):
        """Return the attempt's outcome, which must be Succeeded or have this error code."""
        (outcome,) = await until(self.outcomes)
        assert (outcome.error.code if outcome.error else outcome.status) == code, outcome
        return outcome

    async def is_released(self):
        await self.hold("False")
        return OUR_TAINT not in self.node.taints()

    def _conditions(self):
        resource = f"nodes/{self.node.name}"
        changes = (each for each in self._outputs if isinstance(each, ConditionChanged))
        return [each for each in changes if each.resource.startswith(resource)]

    async def _succeed(self, intent):
        outcome = await self._client.run(intent)
        assert outcome.status == "Succeeded", outcome.error
