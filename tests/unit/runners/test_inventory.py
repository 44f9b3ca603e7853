from lightkube.codecs import from_dict

from intentd_recovery_executor.config import KubernetesCluster
from intentd_recovery_executor.runners.kubernetes.inventory import Inventory, NodeFacts
from tests.kubernetes.gpu_node import DRIVER, WEDGED, device


def one_of_two_slices(name, *taints, generation=1):
    """It has one partition of the GPU, and the other slice has the other."""
    pool = {"name": "gpu-1", "generation": generation, "resourceSliceCount": 2}
    spec = {"driver": DRIVER, "nodeName": "gpu-1", "pool": pool, "devices": [device(*taints, name=name)]}
    kind = {"apiVersion": "resource.k8s.io/v1", "kind": "ResourceSlice"}
    return from_dict({**kind, "metadata": {"name": name}, "spec": spec})


def test_a_gpu_has_not_recovered_while_part_of_its_pool_is_missing():
    inventory = Inventory("east", KubernetesCluster(allowed_images=["registry.example/intel"]))
    nodes = [NodeFacts("gpu-1", "uid", {})]

    def reports(*slices):
        inventory.replace(nodes, slices)
        return [each.health for each in inventory.take_changes()]

    well, faulty = one_of_two_slices("a"), one_of_two_slices("b", WEDGED)
    assert reports(well, faulty) == ["wedged"]
    assert reports(well) == []
    assert reports(one_of_two_slices("a", generation=2), faulty) == []
    assert reports(*(one_of_two_slices(name, generation=2) for name in "ab")) == ["healthy"]
