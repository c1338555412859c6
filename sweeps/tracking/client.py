"""The only module that imports MLflow."""

import json
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

import numpy as np

from analysis.escaping import markdown
from sweeps.environment import quiet_mlflow
from sweeps.tracking.database import WORKSPACE_TAG

with quiet_mlflow():
    from mlflow import MlflowClient
    from mlflow.entities import Dataset, DatasetInput, Metric, Param, RunTag

ID_TAG = "scenesweep.id"
NOTE_TAG = "mlflow.note.content"
PAGE = 1_000


def create_tables(uri: str) -> None:
    MlflowClient(uri).search_experiments(max_results=1)


def server_app() -> Any:
    from mlflow.server.asgi import app

    return app


@quiet_mlflow()
def save_onnx_model(
    graph: Any, folder: Path, inputs: Mapping[str, int], outputs: Mapping[str, int], metadata: dict[str, Any]
) -> None:
    """Writes an MLflow model. Its inputs and outputs are batches of float vectors, given by their lengths."""
    import mlflow.onnx
    from mlflow.models import ModelSignature
    from mlflow.types import Schema, TensorSpec

    def schema(lengths: Mapping[str, int]) -> Schema:
        return Schema([TensorSpec(np.dtype(np.float32), (-1, length), name) for name, length in lengths.items()])

    mlflow.onnx.save_model(
        graph,
        str(folder),
        signature=ModelSignature(schema(inputs), schema(outputs)),
        pip_requirements=mlflow.onnx.get_default_pip_requirements(),
        onnx_execution_providers=["CPUExecutionProvider"],
        metadata=metadata,
        save_as_external_data=False,
    )


class Point(NamedTuple):
    name: str
    value: float
    seconds: float
    step: int = 0


class Corpus(NamedTuple):
    """A split of a corpus, which MLflow shows as a run's dataset."""

    place: str
    key: str


@dataclass
class Run:
    id: str
    status: str
    tags: dict[str, str]
    metrics: dict[str, float] = field(default_factory=dict)
    """The latest value of each."""


class Experiment:
    """Runs are found by an id of ours, so writing a study again adds only what is missing."""

    def __init__(self, uri: str, name: str, artifacts: Path, workspace: str) -> None:
        self._workspace = workspace
        self._client = MlflowClient(uri)
        found = self._client.get_experiment_by_name(name)
        if found is None:
            # A server keeps artifacts itself. With a database, they would land in the working directory.
            location = None if uri.startswith(("http://", "https://")) else (artifacts / name).as_uri()
            self.id = self._client.create_experiment(
                name, location, {"mlflow.experimentKind": "custom_model_development"}
            )
        else:
            self.id = found.experiment_id
            if found.lifecycle_stage == "deleted":
                self._client.restore_experiment(self.id)
        self.runs: dict[str, Run] = {}
        token = None
        while True:
            page = self._client.search_runs([self.id], max_results=PAGE, page_token=token)
            for run in page:
                if ID_TAG in run.data.tags:
                    self.runs[run.data.tags[ID_TAG]] = Run(
                        run.info.run_id, run.info.status, dict(run.data.tags), dict(run.data.metrics)
                    )
            if not (token := page.token):
                break

    def is_finished(self, key: str) -> bool:
        return key in self.runs and self.runs[key].status == "FINISHED"

    def open(self, key: str, name: str, tags: Mapping[str, str], started: float | None = None) -> Run:
        if key not in self.runs:
            start = None if started is None else int(1000 * started)
            every_tag = {ID_TAG: key, WORKSPACE_TAG: self._workspace, **tags}
            created = self._client.create_run(self.id, start, every_tag, name)
            self.runs[key] = Run(created.info.run_id, "RUNNING", every_tag)
        return self.runs[key]

    def log(
        self,
        run: Run,
        points: Iterable[Point] = (),
        params: Mapping[str, str] = {},
        tags: Mapping[str, str] = {},
        corpus: Corpus | None = None,
    ) -> None:
        if corpus:
            dataset = Dataset(Path(corpus.place).name, corpus.key, "local", json.dumps({"uri": corpus.place}))
            self._client.log_inputs(run.id, [DatasetInput(dataset)])
        metrics = [Metric(point.name, point.value, int(1000 * point.seconds), point.step) for point in points]
        self._client.log_batch(
            run.id,
            metrics,
            [Param(name, value) for name, value in params.items()],
            [RunTag(name, value) for name, value in tags.items()],
            synchronous=True,
        )
        run.metrics |= {metric.key: metric.value for metric in metrics}
        run.tags |= tags

    def tag(self, run: Run, tags: Mapping[str, str]) -> None:
        """Sets those of the tags that a run does not have yet."""
        if changed := dict(tags.items() - run.tags.items()):
            self.log(run, tags=changed)

    def replace_metrics(self, run: Run, metrics: Mapping[str, float]) -> None:
        """Logs values that have no steps, so that they chart as bars. MLflow shows the latest of the highest step."""
        earlier = self._client.get_metric_history(run.id, next(iter(run.metrics))) if run.metrics else []
        step = max((metric.step for metric in earlier), default=0)
        self.log(run, [Point(name, value, time.time(), step) for name, value in metrics.items()])

    def describe(self, text: str) -> None:
        self._client.set_experiment_tag(self.id, NOTE_TAG, text)

    def link(self, run: Run, text: str) -> str:
        """Returns a link in Markdown."""
        return f"[{markdown(text)}](#/experiments/{self.id}/runs/{run.id})"

    def charts_link(self, tag: str, value: str, text: str) -> str:
        """Returns a link to the charts of the runs that have this tag."""
        query = urlencode({"searchFilter": f"tags.{tag} = '{value}'", "compareRunsMode": "CHART"}, quote_via=quote)
        return f"[{markdown(text)}](#/experiments/{self.id}/runs?{query})"

    def attach(self, run: Run, path: Path, folder: str | None) -> None:
        self._client.log_artifact(run.id, str(path), folder)

    def close_stale(self) -> None:
        """This workspace has one driver, so its runs that are still open belong to no one."""
        for run in self.runs.values():
            if run.status == "RUNNING" and run.tags.get(WORKSPACE_TAG) == self._workspace:
                self.set_status(run, "KILLED")

    def set_status(self, run: Run, status: str, ended: float | None = None) -> None:
        if status == "RUNNING":
            self._client.update_run(run.id, status)
        else:
            self._client.set_terminated(run.id, status, None if ended is None else int(1000 * ended))
        run.status = status
