"""Refuses stages that their datasets cannot serve."""

from collections.abc import Iterable
from functools import cache

from asc.data import health
from asc.data.splits.protocol import clips_of
from asc.errors import InputError
from sweeps.data.dataset import Dataset
from sweeps.data.datasets import Datasets
from sweeps.graph import Template
from sweeps.preflight.sizes import Sizes, check_sizes


def check_datasets(templates: Iterable[Template], datasets: Datasets) -> None:
    """Checks each stage against its own dataset, and against the corpus that its parent trained on."""
    transfers, sizes_of = set(), cache(Sizes.of)
    for template in templates:
        dataset, parent = datasets.get(template.request), template.parent
        check_sizes(template.spec, sizes_of(dataset))
        if template.teacher:
            _check_teacher(template.teacher, dataset, datasets)
        if parent and parent.request.role != template.request.role and parent.request.id in datasets.made:
            transfers.add((datasets.get(parent.request), dataset))
    for pretraining, finetuning in transfers:
        _refuse_overlap(pretraining, finetuning)
    searches = datasets.study.search.searches.values() if datasets.study.search else ()
    if any("features.seconds" in search.space for search in searches):
        _require_same_recordings(datasets)


def _require_same_recordings(datasets: Datasets) -> None:
    scored = [dataset for dataset in datasets.made.values() if all(dataset.scored_files)]
    if len({(one.request.data, one.scored_files) for one in scored}) > len({one.request.data for one in scored}):
        raise InputError(
            "search.space: features.seconds changes how this corpus is cut and split, so the candidates would be "
            "scored on different recordings. Give the manifest a split with validation rows."
        )


def _check_teacher(teacher: Template, student: Dataset, datasets: Datasets) -> None:
    def clips(dataset: Dataset) -> list[tuple[str, float]]:
        return [(clip.name, dataset.request.features.seconds) for clip in dataset.labelled]

    trained, taught = datasets.get(teacher.lineage[0].request), datasets.get(teacher.request)
    if trained.split.classes != student.split.classes:
        raise InputError("distill.teacher has other classes than its student. Give both the same data settings.")
    if clips(taught) != clips(student):
        raise InputError("distill.teacher has another features.seconds than its student, and so other clips.")
    allowed = {clip.name for clip in student.labelled}
    if extra := sum(clip.name not in allowed for clip in trained.labelled):
        raise InputError(
            f"distill.teacher trains on {extra:,} clips that its student may not see. Give the teacher the student's "
            "data.fraction, data.holdout and data.split_seed."
        )


def _refuse_overlap(pretraining: Dataset, finetuning: Dataset) -> None:
    trained, split = {pretraining.hashes[clip.path] for clip in pretraining.labelled}, finetuning.split
    scored = [clip.path for part in (split.validation, split.test) for clip in clips_of(part)]
    twins = [path for path in dict.fromkeys(scored) if finetuning.hashes[path] in trained]
    if audible := [path for path in twins if not health.examine_file(finetuning.source.root / path, True).is_blank]:
        raise InputError(
            "--pretrain-data holds these validation or test clips of --data. Take them out of it:", audible
        )
