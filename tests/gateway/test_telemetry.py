"""Metrics. The spans are tested in test_reload.py, which starts a collector."""

import re

from ruamel.yaml import YAML

from helpers import PACKS


def test_the_example_alerts_use_metrics_that_exist(gateway):
    gateway.post("Count me")
    rules = YAML().load(PACKS / "gateway/alerts.yaml")["groups"][0]["rules"]
    metrics = gateway.metrics()
    assert all(name in metrics for rule in rules for name in re.findall(r"workbench_\w+", rule["expr"]))
