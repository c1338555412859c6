"""How many further workers a run asks an autoscaler for."""

from unittest.mock import create_autospec

from sweeps.config.grid import load_study
from sweeps.execution.autoscaling import Demand
from sweeps.execution.backlog import Backlog
from sweeps.execution.dispatcher import Dispatcher
from sweeps.execution.workers import Workers
from sweeps.graph import DataKeys, build_graph
from trainables.pack import Report
from trainables.store.folders import Store

KEYS = DataKeys(dataset="d", source="s", target="t", test="e")


def test_a_worker_that_only_evaluates_is_counted_as_soon_free(tmp_path, monkeypatch):
    monkeypatch.setattr("sweeps.execution.dispatcher.RECOUNT_SECONDS", -1)
    monkeypatch.setattr("sweeps.execution.workers.live_nodes", lambda: [{"NodeID": "one", "Resources": {"CPU": 1}}])
    study = load_study({"seeds": 1, "grid": {"adaptation": ["none", "ADA", "CADA"]}})
    store, demand = Store(tmp_path), create_autospec(Demand, instance=True)
    backlog = Backlog(build_graph(study, lambda request: KEYS, "fp32").stages(), store)
    dispatcher = Dispatcher(backlog, Workers.fitting(study.header.resources, tmp_path), print, print, demand=demand)

    asked = []
    while pack := dispatcher.next_pack("running"):
        assert dispatcher.next_pack("waiting") is None
        asked.append((pack.spec.kind, *demand.set.call_args.args))
        key = pack.members[0].key
        store.stage(key).mkdir(parents=True)
        dispatcher.note("running", Report(epochs={key: 1}), 1.0)
        dispatcher.close("running", "")
    assert asked == [("pretrain", 0), ("evaluate", 1), ("adapt", 1), ("evaluate", 0), ("adapt", 0), ("evaluate", 0)]
