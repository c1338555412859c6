"""What one trial needs, and how many trials the connected cluster can hold."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from asc.errors import InputError
from asc.settings import Acceleration
from sweeps.config.header import Resources
from sweeps.graph import Stage, Template
from trainables.node import library_versions
from trainables.specs import TRAININGS, Kind
from trainables.store.folders import Store
from trainables.work import Member, Pack

GPU_PACK = 20
Node = dict[str, Any]


@dataclass(frozen=True)
class Workers:
    cpus: int
    gpus: float
    pack_limits: dict[Kind, int]
    accelerations: tuple[Acceleration, ...]
    checkpoint_seconds: float
    marker: Path
    """A folder of this run alone, which every node must see."""
    avoided: frozenset[str] = frozenset()
    """The ids of the nodes that get no trials, because their GPUs cannot be used."""
    stall_minutes: float = Resources().stall_minutes

    @staticmethod
    def fitting(resources: Resources, marker: Path, avoided: frozenset[str] = frozenset()) -> "Workers":
        offers = [node["Resources"] for node in live_nodes() if node["NodeID"] not in avoided]
        gpus = float(any(offer.get("GPU") for offer in offers)) if resources.gpus == "auto" else resources.gpus
        # A core trains its seeds one after another, so packing them would only delay the first.
        trained = (GPU_PACK if gpus else 1) if resources.pack == "auto" else resources.pack
        limits = {kind: trained if kind in TRAININGS else max(trained, GPU_PACK) for kind in get_args(Kind)}
        ways = resources.accelerations(on_gpu=bool(gpus))
        workers = Workers(
            resources.cpus, gpus, limits, ways, resources.checkpoint_seconds, marker, avoided, resources.stall_minutes
        )
        if not workers.count():
            raise InputError(
                (
                    f"No node has what one trial asks for: resources.cpus is {resources.cpus} and resources.gpus is "
                    f"{gpus:g}."
                ),
                sorted(
                    {f"a node has {offer.get('CPU', 0):g} CPUs and {offer.get('GPU', 0):g} GPUs" for offer in offers}
                ),
            )
        return workers

    def pack(self, store: Store, template: Template, stages: Sequence[Stage]) -> Pack:
        return Pack(
            store=str(store.root),
            dataset=template.dataset,
            spec=template.spec,
            members=[Member(key=stage.key, seed=stage.seed, parent=stage.parent) for stage in stages],
            teachers=template.teacher_keys,
            threads=self.cpus,
            gpus=self.gpus,
            accelerations=self.accelerations,
            checkpoint_seconds=self.checkpoint_seconds,
            marker=str(self.marker),
            versions=library_versions(),
        )

    def count(self) -> int:
        return sum(map(self.places_on, live_nodes()))

    def places_on(self, node: Node) -> int:
        """Returns how many trials a node can hold. Fractions of a GPU do not pool across GPUs."""
        if node["NodeID"] in self.avoided:
            return 0
        by_cpu, gpus = int(node["Resources"].get("CPU", 0)) // self.cpus, int(node["Resources"].get("GPU", 0))
        return min(by_cpu, gpus * int(1 / self.gpus + 1e-6)) if self.gpus else by_cpu

    @property
    def label_selector(self) -> dict[str, str]:
        """Tells Ray's scheduler which nodes to avoid."""
        return {"ray.io/node-id": f"!in({','.join(sorted(self.avoided))})"} if self.avoided else {}


def bundle_of(cpus: int, gpus: float) -> dict[str, float]:
    """Returns what one trial needs, in Ray's terms."""
    return {"CPU": cpus} | ({"GPU": gpus} if gpus else {})


def worker_nodes() -> list[Node]:
    return [node for node in live_nodes() if node["Resources"].get("CPU")]


def live_nodes() -> list[Node]:
    import ray

    return [node for node in ray.nodes() if node["Alive"]]
