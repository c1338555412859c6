"""Asks a cluster's autoscaler for nodes.

Each request is a placement group that waits for room. Unlike `request_resources`, it ends with a driver that is
killed, and so cannot leave paid nodes running.
"""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from sweeps.config.header import Resources
from sweeps.execution.addresses import JOIN_SECONDS
from sweeps.execution.workers import bundle_of, live_nodes
from sweeps.progress import Display

if TYPE_CHECKING:
    from ray.util.placement_group import PlacementGroup

MOST_REQUESTS = 64


def has_autoscaler() -> bool:
    """Says whether the cluster has version 2 of Ray's autoscaler, which KubeRay and `ray up` start."""
    from ray.autoscaler.v2.utils import is_autoscaler_v2

    return bool(is_autoscaler_v2(fetch_from_server=True))


def await_first_node(resources: Resources, display: Display) -> None:
    """Waits for a node that can hold a trial. If `resources.gpus` is auto, a node with a GPU is preferred."""
    import ray

    for gpus in (1, 0) if resources.gpus == "auto" else (resources.gpus,):
        bundle = bundle_of(resources.cpus, gpus)
        if any(all(node["Resources"].get(name, 0) >= bundle[name] for name in bundle) for node in live_nodes()):
            return
        display.say(
            f"Asking the autoscaler for a node with {' and '.join(f'{bundle[name]:g} {name}' for name in bundle)}."
        )
        request = ray.util.placement_group([bundle])
        try:
            if _is_granted(request, display.warn):
                return
        finally:
            ray.util.remove_placement_group(request)


def _is_granted(request: "PlacementGroup", warn: Callable[[str], None]) -> bool:
    """Waits for as long as a node is on its way, since a cloud may take many minutes."""
    import ray
    from ray._raylet import GcsClient  # type: ignore[attr-defined]
    from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply  # type: ignore[attr-defined]

    head = GcsClient(ray.get_runtime_context().gcs_address)
    deadline, asked, said = time.monotonic() + JOIN_SECONDS, time.time(), set[str]()
    while not request.wait(1):
        state = GetClusterStatusReply.FromString(head.get_cluster_status()).autoscaling_state
        reasons = {failed.reason for failed in state.failed_instance_requests if failed.failed_ts >= asked}
        for reason in reasons - said:
            warn(f"The autoscaler could not start a node, and tries again: {reason or 'its log says why'}")
        said |= reasons
        if state.pending_instances or state.pending_instance_requests:
            deadline = time.monotonic() + JOIN_SECONDS
        refused = any(request.id.hex() in one.details for one in state.infeasible_gang_resource_requests)
        if refused or time.monotonic() > deadline:
            return False
    return True


class Demand:
    """The further workers that a run could keep busy."""

    def __init__(self, bundle: dict[str, float]) -> None:
        self.bundle = bundle
        self._requests: list[PlacementGroup] = []

    def withdraw(self) -> bool:
        """Ends all requests, and says whether there were any."""
        had_some = bool(self._requests)
        self._keep(0)
        return had_some

    def set(self, workers: int) -> None:
        """Asks for this many further workers, in place of any earlier number."""
        import ray

        # A request that was granted holds a place that is meant for a trial. The others would take that place next.
        granted = any(ray.util.placement_group_table(one)["state"] == "CREATED" for one in self._requests)
        self._keep(0 if granted else min(workers, MOST_REQUESTS))

    def _keep(self, wanted: int) -> None:
        import ray

        while len(self._requests) > wanted:
            ray.util.remove_placement_group(self._requests.pop())
        while len(self._requests) < wanted:
            self._requests.append(ray.util.placement_group([self.bundle]))
