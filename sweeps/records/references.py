"""What a study or a search has in the store. Status, tracking and cleaning read this, and never recompute a key."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import ClassVar, Self

from pydantic import BaseModel, ValidationError

from asc.errors import InputError
from asc.settings import Precision
from sweeps.graph import DataKeys, KeysOf, Stage, Template, templates_of
from trainables.specs import Kind
from trainables.store.folders import imported_key


class StageKeys(BaseModel):
    kind: Kind
    label: str
    keys: list[str]
    seeds: list[int] | None = None
    """The seed of each key. None means the study's seeds."""
    derived_columns: dict[str, str] = {}
    epochs: int | None = None
    """The most epochs that the stage runs. It is None if the stage has no epochs, or the record does not say."""

    @staticmethod
    def of(template: Template, label: str, keys: list[str]) -> "StageKeys":
        spec = template.spec
        columns = spec.blueprint.network.plugin.derived_columns(spec.features)
        epochs = spec.epochs if spec.schedule else None
        return StageKeys(
            kind=spec.kind, label=label + template.label_suffix, keys=keys, derived_columns=columns, epochs=epochs
        )


class StoreReferences(BaseModel):
    file_name: ClassVar[str]

    stages: dict[str, StageKeys] = {}
    """The stages of each template, by its id."""
    data: dict[str, DataKeys] = {}
    auto_precision: Precision
    generated_corpus: str | None
    corpora: dict[str, str] = {}
    """Where the audio of each dataset lies, by the dataset's key."""
    code: list[str] = []
    imported: list[str] = []
    """The generated corpus, the code and the imported files are given by their keys in the store."""

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        """Returns None if the folder has no such file, or one that another program wrote."""
        path = folder / cls.file_name
        if not path.is_file():
            return None
        content = path.read_bytes()
        try:
            return cls.model_validate_json(content)
        except ValidationError as error:
            if error.errors()[0]["type"] != "json_invalid" and b'"auto_precision"' not in content:
                return None
            raise InputError(
                f"{path} is damaged. Move it away and run the study again: finished stages are reused."
            ) from None

    @property
    def synthetic(self) -> bool:
        return self.generated_corpus is not None

    def corpus_of(self, dataset: str) -> str:
        return "generated audio" if self.synthetic else self.corpora.get(dataset, "a corpus")

    @property
    def keys(self) -> Iterator[str]:
        return (key for stage in self.stages.values() for key in stage.keys)

    @property
    def labels(self) -> dict[str, str]:
        return {name: stage.label for name, stage in self.stages.items()}

    def add_teachers(self, stages: Sequence[Stage], keys_of: KeysOf) -> None:
        """Lists the stages that belong to no cell, and that students need."""
        for template in templates_of(stages):
            of_template = [stage for stage in stages if stage.template.id == template.id]
            entry = StageKeys.of(template, f"{template.spec.kind} teacher", [stage.key for stage in of_template])
            entry.seeds = [stage.seed for stage in of_template]
            self.stages[f"teacher {template.id}" if template.id in self.stages else template.id] = entry
            self.note_inputs(template, keys_of(template.request))

    def note_inputs(self, template: Template, data: DataKeys) -> None:
        spec = template.spec
        self.data[template.request.id] = data
        self.code = sorted({*self.code, *(choice.code for choice in spec.choices if choice.code)})
        files = [imported_key(reference) for choice in spec.users_choices for reference in choice.files]
        self.imported = sorted({*self.imported, *files, *filter(None, [spec.checkpoint])})
