"""The layouts of public corpora, and the splits that come with them."""

import itertools
import json

import numpy as np
import pytest
import soundfile

import sweeps
from asc.data.sources import Source
from asc.data.splits.protocol import clips_of
from asc.parallel import no_progress
from asc.settings import DataSettings, SceneDataSettings, SupervisedDataSettings

CLASSES = ("bus", "park")
ROLES = {DataSettings: "devices", SceneDataSettings: "scenes", SupervisedDataSettings: "supervised"}
SHORT = {"features.seconds": 1, "features.hop": 200}
seeds = itertools.count()


def audio(folder, names, seconds=1):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(folder / name, np.random.default_rng(next(seeds)).uniform(-0.5, 0.5, 1_000 * seconds), 1_000)


def table(path, header, rows, separator=","):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(separator.join(map(str, row)) for row in [*filter(None, [header]), *rows]))
    return path


def scored(path, kind=SupervisedDataSettings, **settings):
    """Returns the names of the test clips, without their folders."""
    settings = kind(**settings, **{"holdout": 0} if kind is SupervisedDataSettings else {})
    source = Source(path, no_progress, ROLES[kind], settings.columns)
    assert all((source.root / name).is_file() for name in source.paths)
    return {clip.name.rpartition("/")[2] for clip in clips_of(source.split(source.corpus(settings, 1), settings).test)}


SIDES = [
    (side, label, f"{side}{label}{take}.wav")
    for side in ("Train", "Val", "Test")
    for label in CLASSES
    for take in range(3)
]
TEST = {name for side, _, name in SIDES if side == "Test"}


@pytest.mark.parametrize(
    "layout", ["{side}/{device}/{label}", "{device}/{side}/{label}", "all/{side}/{device}/{label}"]
)
def test_folders_named_for_a_split_are_the_split_of_a_tree_and_of_its_manifest(tmp_path, layout):
    rows = [
        (f"{layout.format(side=side, label=label, device=device)}/{device}{name}", label, device)
        for side, label, name in SIDES
        for device in ("zoom", "phone")
    ]
    audio(tmp_path, [row[0] for row in rows])
    manifest = table(tmp_path / ".list.csv", ["path", "label", "device"], rows)
    expected = {device + name for name in TEST for device in ("zoom", "phone")}
    assert scored(tmp_path / layout.partition("{")[0], DataSettings) == scored(manifest, DataSettings) == expected
    assert scored(manifest, DataSettings, split_column="none") != expected


def test_a_split_of_classes_without_devices(tmp_path):
    audio(tmp_path, ["/".join(row) for row in SIDES])
    assert scored(tmp_path) == scored(tmp_path, SceneDataSettings) == TEST
    listed = table(tmp_path / ".list.csv", ["filename", "scene_label", "split"], [row[::-1] for row in SIDES])
    assert scored(listed, SceneDataSettings) == TEST
    report = sweeps.check_data(tmp_path, overrides=SHORT)
    assert [sum(part.values()) for part in report["splits"].values()] == [6, 6, 6]
    with pytest.raises(sweeps.InputError, match="names no recording devices"):
        scored(tmp_path, DataSettings)
    audio(tmp_path, ["Extra/bus/x.wav"])
    with pytest.raises(sweeps.InputError, match=r"belong to no side.*\n  Extra"):
        scored(tmp_path)


def test_an_audiofolder_with_one_list_or_one_for_each_side(tmp_path):
    audio(tmp_path, [f"{side}/{name}" for side, _, name in SIDES])
    for side in ("Train", "Val", "Test"):
        table(tmp_path / side / "metadata.csv", ["file_name", "label"], [row[:0:-1] for row in SIDES if side in row])
    assert scored(tmp_path) == TEST
    table(tmp_path / "metadata.csv", ["file_name", "label"], [(f"{side}/{name}", label) for side, label, name in SIDES])
    assert scored(tmp_path) == scored(tmp_path / "metadata.csv") == TEST


@pytest.mark.parametrize(("encoding", "ending"), [("utf-8", "\n"), ("utf-8-sig", "\r\n\r\n")])
def test_an_audiofolder_whose_list_is_json_lines(tmp_path, encoding, ending):
    audio(tmp_path, [f"{side}/clips/{name}" for side, _, name in SIDES])
    objects = [
        {"file_name": f"{side}/clips/{name}", "label": CLASSES.index(label), "note": None}
        for side, label, name in SIDES
    ]
    objects[-1] = dict(reversed(objects[-1].items())) | {"tags": ["a, b", "\u2028"]}
    listing = tmp_path / "metadata.jsonl"
    listing.write_text("".join(json.dumps(one, ensure_ascii=False) + ending for one in objects), encoding)
    assert scored(tmp_path) == scored(listing) == TEST
    assert {clip.label for clip in Source(tmp_path, no_progress, "supervised").as_listed.clips} == {"0", "1"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"file_name": "a.wav", "label": "bus"}\n\n{"file_name": "b.w', "line 3: this is not one whole JSON object"),
        ('[{"file_name": "a.wav", "label": "bus"}]', "line 1: this is not one whole JSON object"),
        ('{"a": ' * 5_000, "line 1: this is not one whole JSON object"),
        ("\n".join(f'{{"{number}": 1}}' for number in range(201)), "limit of 200 different keys"),
        ("", "no header row"),
    ],
    ids=["cut off", "an array", "nested", "many keys", "empty"],
)
def test_bad_json_lines_are_refused(tmp_path, text, message):
    (tmp_path / "clips.jsonl").write_text(text)
    with pytest.raises(sweeps.InputError, match=message):
        scored(tmp_path / "clips.jsonl")


FOLDED = [
    (f"{fold}-{label}-{take}.wav", fold, label, f"{fold}{label}{take}")
    for fold in range(1, 11)
    for label in CLASSES
    for take in range(2)
]


@pytest.mark.parametrize(
    ("listing", "header", "place"),
    [
        ("meta/esc50.csv", ["filename", "fold", "category", "src_file", "target"], "audio/{0}"),
        ("metadata/UrbanSound8K.csv", ["slice_file_name", "fold", "class", "fsID", "classID"], "audio/fold{1}/{0}"),
    ],
)
def test_published_folds_are_the_folds(tmp_path, listing, header, place):
    audio(tmp_path, [place.format(*row) for row in FOLDED])
    path = table(tmp_path / listing, header, [(*row, CLASSES.index(row[2])) for row in FOLDED])
    for fold, kind in ((2, SupervisedDataSettings), (10, SceneDataSettings)):
        assert scored(path, kind, folds=10, fold=fold) == {row[0] for row in FOLDED if row[1] == fold}
    assert scored(path) == scored(path, folds=10, fold=1)
    with pytest.raises(sweeps.InputError, match="is 5, but the corpus has 10 folds of its own"):
        scored(path, folds=5, fold=1)
    assert len(scored(path, folds=5, fold=1, fold_column="none")) == 8


def test_the_lists_of_dcase_2016_and_2017(tmp_path):
    rows = [
        (f"audio/a{at:03}_{start}_{start + 10}.wav", CLASSES[at % 2], f"a{at:03}")
        for at in range(8)
        for start in (0, 10)
    ]
    audio(tmp_path, [row[0] for row in rows])
    meta = table(tmp_path / "meta.txt", None, rows, "\t")
    drawn = scored(meta)
    assert len({name[:4] for name in drawn}) == len(drawn) / 2
    for fold in range(4):
        held = rows[4 * fold : 4 * fold + 4]
        for part, own in (("evaluate", held), ("train", [row for row in rows if row not in held])):
            table(tmp_path / f"evaluation_setup/fold{fold + 1}_{part}.txt", None, [row[:2] for row in own], "\t")
    assert scored(meta, folds=4, fold=4) == scored(tmp_path, folds=4, fold=4) == {row[0][6:] for row in held}


@pytest.fixture
def dcase(tmp_path):
    rows = [
        (f"audio/{CLASSES[at % 2]}-oslo-{at}-{at}{device}-{device}.wav", CLASSES[at % 2], f"oslo-{at}", device)
        for at in range(8)
        for device in "ab"
    ]
    audio(tmp_path, [row[0] for row in rows], seconds=2)
    table(tmp_path / "meta.csv", ["filename", "scene_label", "identifier", "source_label"], rows, "\t")
    return rows


def test_dcases_metadata_gives_devices_and_groups_and_yields_to_its_split(tmp_path, dcase):
    drawn = scored(tmp_path / "meta.csv", DataSettings, long_files="crop")
    assert len({name.split("-")[2] for name in drawn}) == len(drawn) / 2 == 2
    for part, rows in (("train", dcase[:8]), ("evaluate", dcase[8:])):
        table(tmp_path / f"evaluation_setup/fold1_{part}.csv", ["filename", "scene_label"], [row[:2] for row in rows])
    assert scored(tmp_path / "meta.csv", DataSettings) == {row[0][6:] for row in dcase[8:]}

    sided = [(*row, "train" if row in dcase[:8] else "test") for row in dcase]
    manifest = table(tmp_path / "mine.csv", ["path", "label", "group", "device", "split"], sided)
    for how, clips in (("crop", 8), ("cut", 16)):
        of_folder = scored(tmp_path, DataSettings, long_files=how)
        assert of_folder == scored(manifest, DataSettings, long_files=how) and len(of_folder) == clips
    said = [sweeps.check_data(path, overrides=SHORT)["clips"] for path in (tmp_path, manifest)]
    assert "cropped to its first 1 s" in said[0] and "cut into clips of 1 s" in said[1]


def test_a_setting_maps_any_other_column(tmp_path, dcase):
    path = table(tmp_path / "mine.csv", ["Clip", "Place type", "Site", "Mic"], dcase)
    with pytest.raises(sweeps.InputError, match=r"data\.path_column.*seem to be: Clip, Place type, Site, Mic"):
        sweeps.check_data(path)
    named = {"path": "clip", "label": "Place type", "group": "site", "device": "MIC"}
    study = SHORT | {f"data.{role}_column": name for role, name in named.items()}
    assert sweeps.check_data(path, overrides=study) == sweeps.check_data(tmp_path / "meta.csv", overrides=SHORT)
    left_out = study | {"splits.leave_out": "device", "seeds": 1, "pretrain.batch": 2, "data.holdout": 0.3}
    assert sweeps.plan(left_out, data=path, out=tmp_path / "runs")["remaining"] == 2
    with pytest.raises(sweeps.InputError, match=r"data\.city_column: .* has no column 'town'"):
        sweeps.check_data(path, overrides=study | {"data.city_column": "town"})


def test_a_mistyped_device_is_refused_and_a_tiny_one_is_named(tmp_path, dcase):
    def check(odd):
        rows = [(name, label, {"a": "zoom", "b": "phone1"}[device]) for name, label, _, device in dcase]
        path = table(tmp_path / "mine.csv", ["path", "label", "device"], [*rows[:-1], (*rows[-1][:2], odd)])
        return sweeps.check_data(path, overrides=SHORT | {"features.seconds": 2})["warnings"]

    with pytest.raises(sweeps.InputError, match="'phnoe1' has only 1 of the files, and 'phone1' has 7"):
        check("phnoe1")
    assert any(warning.endswith("may be mistyped: phone2 has 1") for warning in check("phone2"))


@pytest.mark.parametrize("slip", ["{}.", "{}s", "_{}"])
def test_a_mistyped_label_is_refused(tmp_path, dcase, slip):
    (first, label, device), *rows = [(name, label, device) for name, label, _, device in dcase]
    path = table(tmp_path / "mine.csv", ["path", "label", "device"], [(first, slip.format(label), device), *rows])
    with pytest.raises(sweeps.InputError, match=f"label '{slip.format(label)}' has only 1 of the files, and '{label}'"):
        sweeps.check_data(path, overrides=SHORT)
