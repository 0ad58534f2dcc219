import json
import os
import sys

import pytest
import tensorflow as tf

import tfload
from tests.support import run_python
from tfload.diagnose import threads
from tfload.diagnose.tuning import profile
from tfload.diagnose.tuning.settings import Settings, by_rule, why
from tfload.runtime.cpus import Cpus, survey

PROGRAM = """
import os, warnings
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])
import tfload
from tfload.diagnose.tuning import profile, settings
from tfload.runtime.cpus import survey
measured = settings.Settings(3, 5, {"TF_ENABLE_ONEDNN_OPTS": "1"})
profile.save(profile.Path(profile.NAME), profile.ProfileEntry("train.py", profile.hardware(survey()), measured))
chosen = tfload.tune_threads()
import tensorflow as tf
config = chosen.config_proto(allow_soft_placement=True)
tf.compat.v1.Session(config=config)
print(tf.config.threading.get_intra_op_parallelism_threads(), tf.config.threading.get_inter_op_parallelism_threads())
print(config.intra_op_parallelism_threads, config.inter_op_parallelism_threads, config.allow_soft_placement)
from tensorflow.python.util._pywrap_util_port import IsMklEnabled
print(IsMklEnabled(), chosen.data, tfload.tune_threads().applied)
os.remove(profile.NAME)
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    late = tfload.tune_threads()
print(late.intra_op, late.inter_op, late.applied, "made a session" in str(caught[0].message))
"""


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs an affinity mask")
def test_a_profile_reaches_tensorflow_and_a_call_after_a_session_is_late(tmp_path):
    (tmp_path / "train.py").write_text(PROGRAM)
    output = run_python("-W", "error:tfload", "train.py", cwd=tmp_path).stdout
    assert output == "3 5\n3 5 True\nTrue 1 True\n1 1 False True\n"


@pytest.mark.parametrize(
    ("cpus", "counts", "words"),
    [
        (Cpus(16, 16, 8, None, 1, "", 16), (8, 16), "8 cores"),
        (Cpus(64, 64, 32, 3.5, 1, "", 4), (4, 4), "quota of 3.5"),
        (Cpus(16, 16, 8, None, 2, "TF_CONFIG", 8), (4, 8), "TF_CONFIG puts 2 workers"),
        (Cpus(16, 4, 2, None, 4, "LOCAL_WORLD_SIZE", 4), (2, 4), "affinity mask has 4"),
    ],
)
def test_the_rule(cpus, counts, words):
    assert by_rule(cpus) == Settings(*counts)
    assert words in why(cpus)


def test_a_call_after_an_op_is_late(monkeypatch):
    monkeypatch.setenv("TF_NUM_INTRAOP_THREADS", "37")
    tf.ones(1) + 1
    with pytest.warns(UserWarning, match="too late"):
        chosen = tfload.tune_threads()
    assert "too late" in str(chosen)
    assert chosen.data_options().threading.private_threadpool_size == survey().usable


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A folder with a script in it, whose choice is not applied to this process."""
    (tmp_path / "train.py").touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys.modules["__main__"], "__file__", str(tmp_path / "train.py"), raising=False)
    monkeypatch.setattr(threads, "_apply", lambda *_: True)
    return tmp_path / profile.NAME


def entry(settings, program="train.py", **hardware):
    return profile.ProfileEntry(program, {**profile.hardware(survey()), **hardware}, settings)


def test_a_profile_serves_only_its_program_and_its_hardware(project, monkeypatch):
    for unfit, words in (
        (entry(Settings(7, 7), cores=99), "other hardware"),
        (entry(Settings(8, 8), "a.py"), "another"),
    ):
        profile.save(project, unfit)
        chosen = tfload.tune_threads()
        assert chosen.inter_op == survey().usable
        assert words in chosen.reason
    profile.save(project, entry(Settings(5, 5)))
    profile.save(project, entry(Settings(5, 6)))
    assert len(profile.read(project)) == 3
    monkeypatch.chdir(project.parent.parent)
    assert tfload.tune_threads().inter_op == 6
    monkeypatch.setenv("TF_NUM_INTEROP_THREADS", "9")
    assert (tfload.tune_threads().intra_op, tfload.tune_threads().inter_op) == (5, 9)
    monkeypatch.setenv("TFLOAD_PROFILE", "")
    assert tfload.tune_threads().intra_op == by_rule(survey()).intra_op


def test_a_profile_whose_variables_come_too_late_is_not_used(project, monkeypatch):
    monkeypatch.delenv("TF_ENABLE_ONEDNN_OPTS", raising=False)
    profile.save(project, entry(Settings(99, 99, {"TF_ENABLE_ONEDNN_OPTS": "1"})))
    with pytest.warns(UserWarning, match="TF_ENABLE_ONEDNN_OPTS=1: tensorflow is imported"):
        assert tfload.tune_threads().intra_op != 99


def version_1(**settings):
    """The first format, which every later release has to read."""
    hardware = profile.hardware(survey())
    assert list(hardware) == ["cpu", "cores", "usable_cpus", "gpus"]
    settings = {"intra_op": 11, "inter_op": 12, "environment": {}, **settings}
    stored = {"program": "train.py", "hardware": hardware, "settings": settings, "tensorflow": "2.22.0", "gain": 1.2}
    return json.dumps({"version": 1, "entries": [stored]})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_format_version_1(project, encoding):
    project.write_text(version_1(), encoding)
    assert (tfload.tune_threads().intra_op, tfload.tune_threads().inter_op) == (11, 12)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("{", "not a tuning profile"),
        ("[]", "not a tuning profile"),
        ('{"version": 2}', "Upgrade tfload"),
        (version_1(intra_op=0), "not a number of threads"),
        (version_1(environment={"LD_PRELOAD": "a"}), "cannot set 'LD_PRELOAD'"),
    ],
)
def test_a_bad_profile_is_reported_and_kept(project, text, words):
    project.write_text(text)
    with pytest.warns(UserWarning, match=words):
        assert tfload.tune_threads().inter_op == survey().usable
    with pytest.raises(tfload.DataError, match=words):
        profile.save(project, entry(Settings(1, 1)))
    assert project.read_text() == text


@pytest.mark.slow
def test_the_loaders_take_their_part_of_the_cpus(tmp_path, monkeypatch):
    (tmp_path / "lines").write_text("a\nb\n")
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "4096")
    lines = tfload.from_text_lines(tmp_path / "lines", transform=tf.strings.upper)
    both = tf.data.Dataset.zip(lines, tfload.from_sequence([1, 2], batch_size=2))
    assert both.options().threading.private_threadpool_size == 1
    assert [[part.tolist() for part in pair] for pair in both.as_numpy_iterator()] == [[[b"A", b"B"], [1, 2]]]
