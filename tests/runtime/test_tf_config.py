import json
import os
from unittest import mock

import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import tfload
from tfload.distribute.network.cluster import Cluster
from tfload.runtime import tf_config
from tfload.runtime.local_workers import neighbours, synchronous_workers

JUNK = st.sampled_from([None, 3, 1.5, True, "", "x", [], {}, [1], ["a:1"]])
JOBS = st.sampled_from(["chief", "master", "worker", "ps", "evaluator", "other"])
ADDRESSES = st.sampled_from(["a:1", "a:2", "grpc://b:1", "[::1]:1", "c", "localhost:0", ""])
INDICES = st.integers(-1, 3) | st.sampled_from(["0", "2", " 1", "01"])
TASKS = st.lists(ADDRESSES, max_size=3) | st.dictionaries(INDICES.map(str), ADDRESSES, max_size=3)


def configs(odd):
    task = st.fixed_dictionaries({}, optional={"type": JOBS | odd, "index": INDICES | odd, "trial": JUNK})
    sections = {"cluster": st.dictionaries(JOBS, TASKS | odd) | odd, "task": task | odd}
    return st.fixed_dictionaries({}, optional={**sections, "rpc_layer": st.just("grpc"), "environment": JUNK}) | odd


def environment(config):
    return mock.patch.dict(os.environ, TF_CONFIG=json.dumps(config))


@pytest.mark.parametrize("odd", [st.nothing(), JUNK], ids=["sound", "odd"])
@given(data=st.data())
def test_it_takes_all_that_tensorflow_takes(odd, data):
    with environment(data.draw(configs(odd))):
        # Neither fails, whatever the variable holds.
        neighbours(), synchronous_workers()
        resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
        try:
            spec, job, index = resolver.cluster_spec(), resolver.task_type, resolver.task_id
        except (TypeError, ValueError):
            return
        config = tf_config.read()
    assert {name: list(tasks.items()) for name, tasks in config.jobs.items()} == {
        name: [(task, spec.task_address(name, task)) for task in spec.task_indices(name)] for name in spec.jobs
    }
    assert config.task == (None if job is None else (job, index or 0))


@pytest.mark.parametrize(
    ("cluster", "task", "workers", "own"),
    [
        ({"worker": {"1": "b:1", "0": "a:1"}}, {"type": "worker", "index": "1"}, ["a:1", "b:1"], "b:1"),
        ({"worker": ["b:1"], "master": ["a:1"], "ps": []}, {"type": "master"}, ["a:1", "b:1"], "a:1"),
        ({"worker": ["a:1", "b:1"]}, {"type": "evaluator", "index": 0}, [], "None"),
        ({"worker": {"7": "a:1"}, "ps": ["b:1"]}, {"type": "worker", "index": 7}, [], "a:1"),
        ({"worker": ["a:1", "b:1"]}, {"index": 0}, ["a:1", "b:1"], "None"),
    ],
)
def test_the_loaders_and_the_cluster_agree(cluster, task, workers, own):
    with environment({"cluster": cluster, "task": task}):
        assert (synchronous_workers(), str(Cluster.from_environment().own_address)) == (workers, own)


def test_an_evaluator_joins_no_cluster():
    with environment({"cluster": {"worker": ["a.invalid:1", "b.invalid:1"]}, "task": {"type": "evaluator"}}):
        assert tfload.strategy().cluster_resolver is None


@pytest.mark.parametrize(
    ("cluster", "words"),
    [
        ({"worker": {"0": "localhost:1", "2": "localhost:2"}}, "leaves out worker:1"),
        ({"worker": ["localhost:1"], "other": ["localhost:2"]}, "the job 'other'"),
        ({"worker": ["localhost"]}, "TF_CONFIG: 'localhost' is not an address"),
    ],
)
def test_a_cluster_that_cannot_train(cluster, words):
    with environment({"cluster": cluster, "task": {"type": "worker"}}), pytest.raises(tfload.Error, match=words):
        tfload.strategy()


def test_publishing_keeps_the_other_keys():
    with environment({"rpc_layer": "grpc", "job": {"name": "mine"}, "task": {"trial": "3"}}):
        Cluster.parse("worker=a:1,b:1", "worker:1").publish()
        assert json.loads(os.environ["TF_CONFIG"]) == {
            "rpc_layer": "grpc",
            "job": {"name": "mine"},
            "cluster": {"worker": ["a:1", "b:1"]},
            "task": {"trial": "3", "type": "worker", "index": 1},
        }
