"""What one trial needs, and how many trials the connected cluster can hold."""

from dataclasses import dataclass

from asc.errors import InputError
from asc.settings import Precision
from sweeps.study import Resources
from trainables.stages import Kind

GPU_PACK = 20


@dataclass(frozen=True)
class Workers:
    cpus: int
    gpus: float
    pack_limits: dict[Kind, int]

    @staticmethod
    def fitting(resources: Resources) -> "Workers":
        nodes = _nodes()
        gpus = float(any(node.get("GPU") for node in nodes)) if resources.gpus == "auto" else resources.gpus
        # A core trains its seeds one after another, so packing them would only delay the first.
        trained = (GPU_PACK if gpus else 1) if resources.pack == "auto" else resources.pack
        workers = Workers(
            resources.cpus, gpus, {"pretrain": trained, "adapt": trained, "evaluate": max(trained, GPU_PACK)}
        )
        if not workers.count():
            raise InputError(
                (
                    f"No node has what one trial asks for: resources.cpus is {resources.cpus} and resources.gpus is "
                    f"{gpus:g}."
                ),
                sorted({f"a node has {node.get('CPU', 0):g} CPUs and {node.get('GPU', 0):g} GPUs" for node in nodes}),
            )
        return workers

    def count(self) -> int:
        """Fractions of a GPU do not pool across GPUs."""
        total = 0
        for node in _nodes():
            by_cpu = int(node.get("CPU", 0)) // self.cpus
            total += min(by_cpu, int(node.get("GPU", 0)) * int(1 / self.gpus + 1e-6)) if self.gpus else by_cpu
        return total

    def fastest_precision(self) -> Precision:
        """Asked of a worker, since a cluster's driver may have other hardware."""
        import ray

        probe = ray.remote(local_precision).options(num_cpus=self.cpus, num_gpus=self.gpus)
        precision: Precision = ray.get(probe.remote(bool(self.gpus)))
        return precision


def local_precision(allow_gpu: bool) -> Precision:
    from asc.engine.hardware import best_device, fastest_precision

    return fastest_precision(best_device(allow_gpu))


def _nodes() -> list[dict[str, float]]:
    import ray

    return [node["Resources"] for node in ray.nodes() if node["Alive"]]
