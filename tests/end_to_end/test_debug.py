"""`run --debug`, and where the errors of a user's code are said to lie."""

import re

import pytest
from support.processes import scenesweep

import sweeps

METHOD = """from torch import nn
from torch.nn import functional

class Method(nn.Module):
    def forward(self, logits_source, y_source, z_target):
        if len(y_source) > 2:
            STATEMENT
        return functional.cross_entropy(logits_source, y_source)
"""
MINE = ["grid={adaptation: ['mine:Method']}"]


def test_a_breakpoint_stops_in_the_users_own_file_and_neither_ray_nor_a_stage_is_made(tiny, corpus, tmp_path):
    (tmp_path / "mine.py").write_text(METHOD.replace("STATEMENT", "breakpoint()"))
    answers = "import sys\np 'batch', len(y_source), 'ray' in sys.modules, 'mlflow' in sys.modules\n" + "continue\n" * 9
    process = scenesweep("run", tiny, "--data", corpus, "--set", *MINE, "--debug", cwd=tmp_path, input=answers)
    assert re.search(rf"> {tmp_path}/mine.py\([78]\)forward", process.stdout)
    assert "('batch', 8, False, False)" in process.stdout
    assert re.search(r"adapt mine:Method: train_loss [\d.]+", process.stderr)
    assert not list(tmp_path.glob("runs/store/[sc][to][ad]*/*")) and not (tmp_path / "runs" / "tiny").exists()


@pytest.mark.parametrize(
    ("study", "overrides", "stages"),
    [
        (
            "demo-semi-supervised",
            {
                "synthetic.scene_clips": 45,
                "grid": {"semi_supervised": ["pseudo-label", "FixMatch"]},
                "finetune.batch": 4,
            },
            10,
        ),
        ("demo", {"grid": {"adaptation": ["TENT", "ADA"], "adapt.lr": [1e-3, 1e-4], "selection": ["oracle"]}}, 5),
    ],
)
def test_each_distinct_stage_runs_once(tmp_path, study, overrides, stages):
    tried = sweeps.debug(study, out=tmp_path, overrides=overrides)
    assert len(tried) == stages and not tried["diverged"].any()
    assert tried["train_loss"][0] > 0


def test_every_mode_names_the_line_of_the_users_own_file(
    local_ray, without_figures, tiny, corpus, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    options, faulty = {"data": corpus, "seeds": 1, "overrides": MINE}, METHOD.replace("STATEMENT", "1 / 0")
    (tmp_path / "mine.py").write_text(faulty)
    sweeps.prepare(tiny, **options)
    # The store keeps its copy, whose lines are now three off.
    (tmp_path / "mine.py").write_text("# A\n# long\n# comment\n" + faulty)
    with pytest.raises(sweeps.StagesFailed, match=f"division by zero \\({tmp_path}/mine.py, line 10\\)") as failed:
        sweeps.run(tiny, **options)
    assert len(list(tmp_path.glob("runs/store/code/*"))) == 1
    tracebacks = "".join(path.read_text() for path in failed.value.tracebacks.iterdir())
    assert f'File "{tmp_path}/mine.py", line 10, in forward\n    1 / 0' in tracebacks
    with pytest.raises(ZeroDivisionError) as raised:
        sweeps.debug(tiny, **options)
    assert (raised.traceback[-1].path, raised.traceback[-1].lineno + 1) == (tmp_path / "mine.py", 10)
    for text, line in ((faulty.replace("> 2", "> 0"), 7), (f"{METHOD}\nundefined\n", 10)):
        (tmp_path / "mine.py").write_text(text)
        with pytest.raises(sweeps.InputError, match=f"{tmp_path}/mine.py, line {line}"):
            sweeps.plan(tiny, **options)
