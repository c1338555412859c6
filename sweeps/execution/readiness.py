"""Connects to Ray when it is first needed, and checks every node before any trial starts."""

import os
import time
from collections.abc import Iterable
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

from asc.errors import InputError
from asc.settings import Precision
from sweeps.config.header import Resources
from sweeps.execution.addresses import JOIN_SECONDS
from sweeps.execution.autoscaling import Demand, await_first_node, has_autoscaler
from sweeps.execution.connection import connected, ray_is_running
from sweeps.execution.workers import Node, Workers, bundle_of, live_nodes, worker_nodes
from sweeps.progress import Display
from trainables.node import UNFIT, NodeReport, examine_node, library_versions
from trainables.originals import send_originals
from trainables.store.folders import Store

CHECK_SECONDS = 120


class Cluster:
    """The Ray that a run uses: a private local one, or the one at `address`. It is left when `stack` closes."""

    def __init__(
        self,
        resources: Resources,
        store: Store,
        address: str | None,
        stack: ExitStack,
        display: Display,
        nodes: int | None = None,
    ) -> None:
        """`nodes` is the number of worker nodes that should join."""
        # The calling program's own Ray may be a cluster, whose nodes have other hardware.
        if not address and ray_is_running() and (len(live_nodes()) > 1 or has_autoscaler()):
            address = "auto"
        if not address and not ray_is_running() and os.environ.get("RAY_ADDRESS"):
            display.warn(
                'RAY_ADDRESS is set, but only this machine is used. To use that cluster, give --address "$RAY_ADDRESS".'
            )
        self.resources, self.store, self.address, self.stack, self.display = resources, store, address, stack, display
        self.nodes = nodes

    @cached_property
    def workers(self) -> Workers:
        resources, workers = self.resources, Workers.fitting(self.resources, self._marker)
        unusable = {node: report.gpu_problems for node, report in self._reports.items() if report.gpu_problems}
        if workers.gpus and unusable:
            causes = [cause for problems in unusable.values() for cause in problems]
            if resources.gpus != "auto":
                raise InputError(f"resources.gpus is {resources.gpus:g}, but a GPU cannot be used:", causes)
            if any(workers.places_on(node) for node in live_nodes() if node["NodeID"] not in unusable):
                self._warn("The nodes of these GPUs get no work, because the GPUs cannot be used:", causes)
                workers = Workers.fitting(resources, self._marker, frozenset(unusable))
            else:
                self._warn("The study runs on the CPU, because the GPU cannot be used:", causes)
                workers = Workers.fitting(resources.model_copy(update={"gpus": 0}), self._marker)
        if problems := [problem for report in self._reports_for(workers) for problem in report.problems]:
            raise InputError(UNFIT, problems)
        return workers

    def demand(self) -> Demand | None:
        """Returns the means to ask for more workers, if the cluster has an autoscaler."""
        if not (self.address and has_autoscaler()):
            return None
        demand = Demand(bundle_of(self.workers.cpus, self.workers.gpus))
        self.stack.callback(demand.withdraw)
        return demand

    def is_local_cpu(self) -> bool:
        return not self.address and (self.resources.gpus == 0 or not _sees_a_gpu())

    def fastest_precision(self) -> Precision:
        """Asks the workers, since a cluster's driver may have other hardware. A local CPU needs no Ray for it."""
        if not self.is_local_cpu():
            workers = self.workers
            offered = {one.gpu_precision if workers.gpus else one.cpu_precision for one in self._reports_for(workers)}
            if offered:
                return "bf16" if offered == {"bf16"} else "fp32"
        return local_precision(allow_gpu=False)

    @cached_property
    def _marker(self) -> Path:
        self.stack.enter_context(connected(self.address))
        if self.address:
            self._await_nodes()
        marker = self.store.open_draft("run")
        send_originals(marker)
        return marker

    def _await_nodes(self) -> None:
        """Waits for workers, since a cluster that starts together with its driver has its head first."""
        if has_autoscaler():
            await_first_node(self.resources, self.display)
        deadline = time.monotonic() + JOIN_SECONDS
        while len(worker_nodes()) < (self.nodes or 1) and time.monotonic() < deadline:
            time.sleep(0.5)
        if self._warn_of_absent_nodes(f"have not joined after {JOIN_SECONDS} s, and get work if they do"):
            self.stack.callback(self._warn_of_absent_nodes, "never joined, or have left")

    def _warn_of_absent_nodes(self, what: str) -> bool:
        hosts = sorted(node["NodeManagerHostname"] for node in worker_nodes())
        absent = (self.nodes or 0) - len(hosts)
        if absent > 0:
            self.display.warn(
                f"{absent} of the {self.nodes} nodes {what}. The cluster has: {', '.join(hosts) or 'none'}."
            )
        return absent > 0

    @cached_property
    def _reports(self) -> dict[str, NodeReport]:
        """By node id. The one node of a local Ray needs a check only if its GPUs are to be used."""
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        # The process ends with its task, and so frees the GPUs that it has touched.
        task = ray.remote(num_cpus=0, max_calls=1)(examine_node)
        checks = [
            (node, task.options(scheduling_strategy=on_it).remote(str(self._marker), library_versions(), gpus))
            for node in worker_nodes()
            for gpus, on_it in [(self._gpus_of(node), NodeAffinitySchedulingStrategy(node["NodeID"], soft=False))]
            if self.address or gpus
        ]
        reports = {}
        for node, check in checks:
            name = f"{node['NodeManagerHostname']} ({node['NodeID'][:6]})"
            try:
                reports[node["NodeID"]] = ray.get(check, timeout=CHECK_SECONDS)
            except ray.exceptions.GetTimeoutError:
                problem = f"{name} did not answer within {CHECK_SECONDS} s. Other work may keep its cores or disk busy."
                reports[node["NodeID"]] = NodeReport([problem])
            except ray.exceptions.RayTaskError as error:
                cause = str(error).strip().splitlines()[-1]
                reports[node["NodeID"]] = NodeReport([f"{name} cannot run scenesweep: {cause}"])
            except ray.exceptions.RayError:
                # A node that has just died stays listed for some seconds, and will get no work.
                continue
        return reports

    def _gpus_of(self, node: Node) -> int:
        return 0 if self.resources.gpus == 0 else int(node["Resources"].get("GPU", 0))

    def _reports_for(self, workers: Workers) -> list[NodeReport]:
        used = {node["NodeID"] for node in live_nodes() if workers.places_on(node)}
        return [report for node, report in self._reports.items() if node in used]

    def _warn(self, message: str, causes: Iterable[str]) -> None:
        self.display.warn("\n  ".join([message, *causes]))


def local_precision(allow_gpu: bool) -> Precision:
    from asc.engine.hardware import best_device, fastest_precision

    return fastest_precision(best_device(allow_gpu))


def _sees_a_gpu() -> bool:
    import torch

    return torch.cuda.device_count() > 0
