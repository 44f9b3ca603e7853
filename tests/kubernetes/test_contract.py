import pytest

from tests.kubernetes.gpu_node import CLUSTER
from tests.unit.runners.contract import RunnerContract


class KubernetesWorld:
    cluster = CLUSTER

    def __init__(self, runner, node):
        self.runner = runner
        self.node = node.name
        self.spec = node.job_spec
        self._node = node

    async def finish(self, job, exit_code):
        self._node.kubelet.finish(await self._node.pod_of(job.name), exit_code, output="boom")

    def delete(self, job):
        self._node.delete_job(job.name)

    def let_stop(self):
        self._node.kubelet.confirm_deletions(self.node)

    async def count_runs(self, job):
        if (await self.runner.inspect(job)).phase == "running":
            await self._node.pod_of(job.name)
        return await self._node.count_pods_ever(job.name)


class TestKubernetesRunner(RunnerContract):
    @pytest.fixture
    def world(self, runner, node):
        return KubernetesWorld(runner, node)
