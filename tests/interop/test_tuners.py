"""The trainables under Tune's own schedulers, searchers and callbacks, on a real Ray."""

import json
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pandas as pd
import pytest
from mlflow import MlflowClient
from ray import tune
from ray.air.integrations.mlflow import MLflowLoggerCallback
from ray.tune.schedulers import ASHAScheduler, PopulationBasedTraining
from ray.tune.search.optuna import OptunaSearch
from support.workspaces import run_packs_here, trainings

import sweeps
import trainables

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("local_ray", "without_figures")]
EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
LONGER = {"pretrain.epochs": 8, "adapt.epochs": 6, "data.holdout": 0.25, "grid.normalization": ["MVN"]}


@pytest.fixture(scope="module")
def study(local_ray, without_figures, tmp_path_factory, tiny, corpus):
    options = {"data": corpus, "out": tmp_path_factory.mktemp("runs"), "seeds": 1, "overrides": LONGER}
    with pytest.MonkeyPatch.context() as patch:
        run_packs_here(patch)
        sweeps.run(tiny, **options)
    stored = {record["kind"]: record["weights"] for record in trainings(options["out"]).values()}
    return sweeps.prepare(tiny, **options), stored


def fit(trainable, folder, space, callbacks=(), **options):
    run_config = tune.RunConfig(storage_path=str(folder), verbose=0, callbacks=list(callbacks))
    results = tune.Tuner(
        trainable, param_space=space, tune_config=tune.TuneConfig(**options), run_config=run_config
    ).fit()
    assert not results.errors
    return results


def weights_of(result):
    return (Path(result.checkpoint.path) / "weights.safetensors").read_bytes()


def test_asha_stops_the_poor_trials_and_the_others_reach_the_bits_of_the_study(study, tmp_path):
    data, stored = study
    before = sorted(data.store.root.rglob("*"))
    results = fit(
        tune.with_parameters(trainables.Pretrain, data=data),
        tmp_path,
        {"pretrain.lr": tune.grid_search([2e-3, 1e-8, 2e-8]), "seed": 0},
        metric="train_loss",
        mode="min",
        scheduler=ASHAScheduler(grace_period=4, reduction_factor=2),
        max_concurrent_trials=1,
        reuse_actors=True,
    )
    best = results.get_best_result()
    assert sorted(result.metrics["epoch"] for result in results) == [4, 4, 8]
    assert weights_of(best) == stored["pretrain"]
    adapt = tune.with_parameters(trainables.Adapt, data=data, start=best.checkpoint)
    assert weights_of(fit(adapt, tmp_path, {"adaptation": "CADA"})[0]) == stored["adapt"]
    assert sorted(data.store.root.rglob("*")) == before


def test_population_based_training_hands_on_a_checkpoint_with_other_settings(study, tmp_path):
    scheduler = PopulationBasedTraining(
        time_attr="training_iteration",
        perturbation_interval=4,
        hyperparam_mutations={"pretrain.lr": tune.loguniform(1e-3, 4e-3)},
        quantile_fraction=0.5,
        synch=True,
    )
    heard = defaultdict(list)

    # When a trial resumes, Tune may put an older copy in place of its log, and so lose rows of `metrics_dataframe`.
    class Listener(tune.Callback):
        def on_trial_result(self, iteration, trials, trial, result, **info):
            heard[trial.trial_id].append(result | {"lr": trial.config["pretrain.lr"]})

    results = fit(
        tune.with_parameters(trainables.Pretrain, data=study[0]),
        tmp_path,
        {"pretrain.lr": tune.grid_search([2e-3, 1e-9])},
        [Listener()],
        metric="train_loss",
        mode="min",
        scheduler=scheduler,
        reuse_actors=True,
    )
    good, poor = sorted(map(pd.DataFrame, heard.values()), key=lambda curve: curve["train_loss"][3])
    assert list(poor["epoch"]) == list(good["epoch"]) == list(range(1, 9))
    assert poor["lr"].iloc[-1] > 1e-4
    # After the fourth epoch the poor trial goes on from the good one's weights.
    assert poor["train_loss"][4] < (good["train_loss"][3] + poor["train_loss"][3]) / 2
    assert study[1]["pretrain"] in map(weights_of, results)


def test_optuna_tunes_an_adaptation_by_a_label_free_score_and_mlflow_gets_its_curves(study, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := f"sqlite:///{tmp_path / 'mlflow.db'}")
    results = fit(
        tune.with_parameters(trainables.Adapt, data=study[0], start="MVN-CADA, dependent"),
        tmp_path,
        {"adapt.lr": tune.loguniform(1e-5, 1e-2)},
        [MLflowLoggerCallback(tracking_uri=uri, experiment_name="own")],
        metric="IM",
        mode="max",
        search_alg=OptunaSearch(seed=0),
        num_samples=3,
        reuse_actors=True,
    )
    client = MlflowClient(uri)
    runs = client.search_runs([client.get_experiment_by_name("own").experiment_id])
    logged = {float(run.data.params["adapt.lr"]): client.get_metric_history(run.info.run_id, "IM") for run in runs}
    assert len({result.metrics["IM"] for result in results}) == 3
    for result in results:
        curve = sorted(logged[result.config["adapt.lr"]], key=lambda point: point.step)
        assert [point.value for point in curve] == pytest.approx(list(result.metrics_dataframe["IM"]))


def test_the_example_tunes_damping_and_the_receptive_field(tmp_path):
    process = subprocess.run(
        [sys.executable, EXAMPLES / "tune_damping.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    ends = [json.loads(path.read_text().splitlines()[-1]) for path in tmp_path.glob("ray_results/*/*/result.json")]
    printed = float(re.search(r"λ = [\d.]+, ρ = \d: ([\d.]+)", process.stdout)[1])
    assert len(ends) == 6 and printed == round(min(end["validation_loss"] for end in ends), 3)
