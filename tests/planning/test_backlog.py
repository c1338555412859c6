import random

from hypothesis import given
from hypothesis import strategies as st

from sweeps.config.grid import load_study
from sweeps.execution.backlog import Backlog
from sweeps.graph import DataKeys, build_graph
from trainables.failures import error_counts
from trainables.store.folders import Store

KEYS = DataKeys(dataset="d", source="s", target="t", test="e")
STAGES = build_graph(load_study("table1", 5, ["grid.normalization=[none, MM]"]), lambda config: KEYS, "fp32").stages()


@given(st.integers(1, 9), st.integers(1, 6), st.integers(0, 99))
def test_every_stage_runs_once_after_its_parent_and_one_bad_seed_costs_only_its_descendants(
    tmp_path_factory, workers, limit, seed
):
    order, store = random.Random(seed), Store(tmp_path_factory.mktemp("store"))
    bad = order.choice(STAGES).key
    backlog, running = Backlog(STAGES, store), []
    while not backlog.exhausted:
        while len(running) < workers and (
            pack := backlog.take(dict.fromkeys(("pretrain", "adapt", "evaluate"), limit), workers)
        ):
            assert len(pack) <= limit and len({stage.template.id for stage in pack}) == 1
            assert all(stage.parent is None or store.stage(stage.parent).exists() for stage in pack)
            running.append(pack)
        pack = running.pop(order.randrange(len(running)))
        if bad in [stage.key for stage in pack]:
            backlog.fail(pack, "Traceback\n  somewhere\nValueError: bad seed\n")
            continue
        for stage in pack:
            store.stage(stage.key).mkdir(parents=True)
        backlog.advance(pack, {stage.key: 1 for stage in pack}, 1.0)

    lost = {bad}
    for stage in STAGES:
        lost |= {stage.key} if stage.parent in lost else set()
    assert store.failures().keys() == lost
    assert store.finished() == {stage.key for stage in STAGES} - lost
    assert error_counts(backlog.errors) == {"ValueError: bad seed": 1}
    assert sum(tally.failed for tally in backlog.tallies().values()) == len(lost)
    assert backlog.seconds_left(workers) == 0


def test_packs_shrink_so_that_no_worker_idles(tmp_path):
    backlog = Backlog(STAGES, Store(tmp_path))
    assert [len(backlog.take({"pretrain": 20}, 3)) for _ in range(4)] == [2, 2, 1, 0]
