"""A tiny study, and ways to look into the workspace that a run leaves."""

import json

from trainables.work import Pack

TINY_STUDY = """
name: tiny
seeds: 2
precision: fp32
grid:
  normalization: [none, MVN]
  adaptation: [none, CADA]
setting: dependent
features: {sample_rate: 16000, seconds: 1.5, fft: 512, hop: 128, bands: 48}
model: {width: 0.1, hidden: 16}
pretrain: {lr: 2e-3, epochs: 3, batch: 8}
adapt: {lr: 5e-4, epochs: 3, batch: 8, warmup: 0, critic_hidden: 8}
"""


def trainings(out):
    """Each training's record, with the bytes of its weights."""
    return {
        path.parent.name: json.loads(path.with_name("stage.json").read_text()) | {"weights": path.read_bytes()}
        for path in out.glob("store/stages/*/weights.safetensors")
    }


def pack_of(store, dataset, spec, members, gpus=0, accelerations=("eager",)):
    sizes = {"threads": 1, "gpus": gpus, "accelerations": accelerations, "checkpoint_seconds": 120}
    return Pack(store=str(store.root), dataset=dataset, spec=spec, members=members, marker="", versions={}, **sizes)


def mlflow_runs(out, level, name="tiny"):
    from mlflow import MlflowClient

    client = MlflowClient(f"sqlite:///{out / 'mlflow.db'}")
    return client, client.search_runs([client.get_experiment_by_name(name).experiment_id], f"tags.level = '{level}'")


def run_packs_here(monkeypatch):
    """Makes a run train its packs in this process, one after another."""
    from trainables.pack import Report
    from trainables.stages.dispatch import work_on

    def run_here(dispatcher):
        while dispatcher.has_more():
            # Both travel as JSON, as they do to a worker and back.
            for headway in work_on(Pack.model_validate_json(dispatcher.next_pack("trial").model_dump_json())):
                dispatcher.note("trial", Report.model_validate_json(Report(**headway._asdict()).model_dump_json()), 0)
            dispatcher.close("trial", "It ended without a result.")
        if dispatcher.stopped_by:
            raise dispatcher.stopped_by

    monkeypatch.setattr("sweeps.execution.tuning.run_on_tune", run_here)
