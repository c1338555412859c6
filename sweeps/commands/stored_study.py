"""A study that has run, opened for a notebook."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from safetensors.numpy import load_file

from analysis.analyse import Analysis, Options
from analysis.report.outputs import test_rows
from analysis.tables.main import main_table
from asc.errors import InputError
from sweeps.progress import Display
from sweeps.results.collecting import Collection
from sweeps.results.frames import typed_results
from sweeps.results.trained import TrainedModel, find_cell, open_record
from trainables.specs import TRAININGS
from trainables.store.folders import PREDICTIONS, read_history

if TYPE_CHECKING:
    from asc.models.network import Network
    from sweeps.commands.predict import Model

CLIP_LEVELS = ["clip", "device", "label"]


class StoredStudy:
    """What a study has in its workspace. A cell is named by its label, which a study of one cell may leave out.

    If a method takes one seed and none is given, it takes the one with the best validation score, as `export` does.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._record, self._store = open_record(folder)
        self._collection = Collection(self._record, self._store)
        self.cells = [cell.label for cell in self._record.design.cells]
        self.seeds = self._record.design.seeds

    def __repr__(self) -> str:
        return f"<StoredStudy {self.folder}: {len(self.cells)} cells × {len(self.seeds)} seeds>"

    def _repr_markdown_(self) -> str:
        return main_table(self._analysis).markdown()

    @cached_property
    def results(self) -> pd.DataFrame:
        """The rows of `results.csv`: the scores of each cell, seed and domain."""
        return typed_results(self._collection.results())

    @cached_property
    def tests(self) -> pd.DataFrame:
        """The rows of `tests.csv`."""
        header, *rows = test_rows(self._analysis)
        return pd.DataFrame(rows, columns=header)

    def curves(self, cell: str | None = None) -> pd.DataFrame:
        """Returns a row for each epoch of each seed of a cell's trainings, or of all the study's."""
        record = self._record
        names = record.stages if cell is None else record.cells[find_cell(record, cell)].chain
        trainings = [stage for name in names if (stage := record.stages[name]).kind in TRAININGS]
        frames = [
            pd.DataFrame(history).assign(training=stage.label, stage=stage.kind, seed=seed)
            for stage in trainings
            for seed, key in zip(stage.seeds or self.seeds, stage.keys, strict=True)
            if (history := read_history(self._store.stage(key)))
        ]
        first = ["training", "stage", "seed", "epoch"]
        curves = pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=first)
        return curves[[*first, *curves.columns.drop([*first, "time"], errors="ignore")]].astype({"epoch": int})

    def predictions(self, cell: str | None = None, seed: int | None = None) -> pd.DataFrame:
        """Returns a column of probabilities per class, and a row per test clip for one seed or for all."""
        place = find_cell(self._record, cell)
        finished = self._collection.evaluations[place]
        if not finished or (seed is not None and seed not in finished):
            raise InputError(
                f"The seeds of this cell that have finished are: {', '.join(map(str, finished)) or 'none'}."
            )
        clips, classes = self._test_clips(place)
        by_seed = {
            number: pd.DataFrame(load_file(self._store.stage(stage.key) / PREDICTIONS)["probabilities"], clips, classes)
            for number, stage in finished.items()
            if seed in (None, number)
        }
        return pd.concat(by_seed, names=["seed"])

    def embeddings(self, cell: str | None = None, seed: int | None = None) -> pd.DataFrame:
        """Returns what the network's head receives, with a row per test clip."""
        from trainables.stages.embedding import embed_test_clips

        trained = TrainedModel.choose(self._record, self._store, cell, seed, ensemble=False)
        ((seed, keys),) = trained.keys.items()
        values = embed_test_clips(self._store, trained.dataset, trained.spec, keys[-2], seed)
        return pd.DataFrame(values, self._test_clips(trained.cell)[0])

    def network(self, cell: str | None = None, seed: int | None = None, *, device: str | None = None) -> "Network":
        """Returns the trained `nn.Module`, on the CPU and in evaluation mode.

        It takes treated log-mels, as clips × 1 × bands × frames. `device` chooses among AdaBN's statistics.
        """
        predictor = TrainedModel.choose(self._record, self._store, cell, seed, False).predictor(allow_gpu=False)
        return predictor.networks(predictor.known(device))[0]

    def model(
        self,
        cell: str | None = None,
        seed: int | None = None,
        *,
        ensemble: bool = False,
        device: str | None = None,
        calibrate: str | Path | None = None,
    ) -> "Model":
        """Returns the model that `export` and `load_model` would give, which takes audio."""
        from sweeps.commands.predict import Model

        predictor = TrainedModel.choose(self._record, self._store, cell, seed, ensemble).predictor()
        return Model(predictor, device, None if calibrate is None else Path(calibrate), Display())

    @cached_property
    def _analysis(self) -> Analysis:
        return Analysis(self._collection.results(), Options(), self._collection.evidence())

    def _test_clips(self, cell: int) -> tuple[pd.MultiIndex, list[str]]:
        """Returns the index of a cell's test clips, and the classes."""
        training, test = self._collection.indices(self._record.cells[cell].dataset)
        labels = np.array(training.classes)[test.labels].tolist()
        return pd.MultiIndex.from_arrays([test.names, test.devices, labels], names=CLIP_LEVELS), training.classes
