import pytest
from support.cluster_study import Study
from support.processes import scenesweep


@pytest.fixture(scope="session")
def on_one_machine(tiny, corpus, tmp_path_factory):
    """The study of the cluster's tests, run without a cluster."""
    study = Study(None, tiny, corpus, tmp_path_factory.mktemp("local"))
    scenesweep("run", *study.arguments(), "--set=resources.gpus=0")
    return study
