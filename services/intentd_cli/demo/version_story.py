"""A request that can't succeed fails at once. One that meets an outage waits, and succeeds."""

from intentd.events import (
    ClusterObserved,
    ErrorCode,
    NodePoolObserved,
    OperationChanged,
    RolloutRequested,
    SetNodePoolVersion,
    Status,
)
from intentd_cli.demo.graph_service import GraphService
from intentd_cli.demo.stage import Stage, check, narrate, observe
from intentd_cli.views import print_line

CLUSTER = "prod-1"
POOL = "workers"


async def tell_version_story(stage: Stage, graph: GraphService) -> None:
    narrate(
        f"1. A simulated fleet reports {CLUSTER}: its control plane runs 4.20.15, its pool {POOL} 4.20.8."
    )
    await stage.client.submit(ClusterObserved(cluster=CLUSTER, active_versions=["4.20.15"]))
    await _report_pool(stage, "4.20.8")
    await _ask_for_a_missing_version(stage)
    await _ask_during_an_outage(stage, graph)


async def _ask_for_a_missing_version(stage: Stage) -> None:
    narrate(
        "2. Someone asks for 4.20.9, which was never released. It fails at once, and says what would work."
    )
    receipt = await stage.client.submit(SetNodePoolVersion(cluster=CLUSTER, node_pool=POOL, version="4.20.9"))
    outcome = await stage.outcome(receipt.id)
    print_line(outcome, " ")
    check(
        "the error",
        outcome.error and (outcome.error.code, outcome.error.message),
        (ErrorCode.INVALID_REQUEST_CONTENT, "version 4.20.9 not found in Cincinnati channel stable-4.20"),
    )


async def _ask_during_an_outage(stage: Stage, graph: GraphService) -> None:
    narrate("3. They ask for 4.20.15 from the fast channel while the graph service answers 503. It waits.")
    graph.is_down = True
    receipt = await stage.client.submit(
        SetNodePoolVersion(cluster=CLUSTER, node_pool=POOL, version="4.20.15", channel_group="fast")
    )
    waiting = await stage.first(
        "the operation to name the outage",
        OperationChanged,
        lambda change: (
            change.name == receipt.id
            and (change.status is not Status.ACCEPTED or "503" in (change.message or ""))
        ),
    )
    print_line(waiting, " ")
    check("the status during the outage", waiting.status, Status.ACCEPTED)

    narrate(
        "4. The graph service is back. intentd requests the rollout, and ends it when the fleet has done it."
    )
    graph.is_down = False
    updating = await stage.first(
        "the operation to move on",
        OperationChanged,
        lambda change: change.name == receipt.id and change.status is not Status.ACCEPTED,
    )
    print_line(updating, " ")
    check("the status after the outage", updating.status, Status.UPDATING)
    # Had the failed request been rolled out, its rollout would be the first.
    rollout = await stage.first("a rollout", RolloutRequested, lambda rollout: rollout.cluster == CLUSTER)
    check("the first rollout", (rollout.operation_id, rollout.version), (receipt.id, "4.20.15"))
    await _report_pool(stage, "4.20.8", rollout.version)
    await _report_pool(stage, rollout.version)
    outcome = await stage.outcome(receipt.id)
    print_line(outcome, " ")
    check("the outcome", (outcome.status, outcome.resolved_version), (Status.SUCCEEDED, "4.20.15"))


async def _report_pool(stage: Stage, *versions: str) -> None:
    await stage.client.submit(
        NodePoolObserved(cluster=CLUSTER, node_pool=POOL, active_versions=list(versions))
    )
    observe(f"the fleet reports {POOL} on {' and '.join(versions)}")
