import re
from functools import partial

from intentd.events import RolloutRequested
from tests.harness.graph_server import GraphServer
from tests.harness.history import event_message
from tests.harness.installation import wait_for
from tests.unit.resolver.questions import document

GRAPHS = {
    "stable-4.19": document("4.19.1>4.19.2 4.19.2>4.19.3"),
    "stable-4.20": document("4.19.1 4.19.3>4.20.1"),
}


def test_the_hops_of_a_route_sent_at_once_succeed_in_order(installation):
    intent = partial(event_message, installation.settings.prefix, "SetNodePoolVersion", nodePool="workers")
    pool_runs = partial(installation.send, "NodePoolObserved", nodePool="workers")

    def offered_route(name):
        installation.produce(intent(id=name, version="4.20.1"))
        [cause] = installation.outcome(name).error.details
        assert cause.code == "no-path"
        return re.search(r"route: ([^;]+)", cause.message)

    with GraphServer(GRAPHS) as graphs:
        installation.start("all", graph_url=graphs.url)
        installation.send("ClusterObserved", activeVersions=["4.20.1"])
        pool_runs(activeVersions=["4.19.1"])
        # No rejection waits for the second channel, so the first may come without a route.
        tries = (f"try-{number}" for number in range(100))
        stops = wait_for(lambda: offered_route(next(tries)))[1].split(" -> ")
        assert stops == ["4.19.2", "4.19.3", "4.20.1"]

        installation.produce(*(intent(id=stop, version=stop) for stop in stops))
        for done, stop in enumerate(stops):
            requested = wait_for(lambda done=done: installation.rollouts(RolloutRequested)[done:])
            assert [rollout.version for rollout in requested] == [stop]
            pool_runs(activeVersions=[stop])
            assert installation.outcome(stop).status == "Succeeded"
