import shutil

import pytest

from tests.diagnose.doctor.support import put

pytestmark = pytest.mark.timeout(60)
IO = 'tensorflow (<2.17.0,>=2.16.0) ; extra == "tensorflow"'


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tensorflow", "others", "code", "words"),
    [
        (["2.16.1", "numpy>=1.23,<2"], [["numpy", "2.1.0"]], "numpy-mismatch", "requires numpy"),
        (["2.10.0", "numpy>=1.20"], [["numpy", "2.0.0"]], "numpy-mismatch", 'install "numpy<2,>=1.20"'),
        (["2.17.1", "keras>=3.2"], [["keras", "3.16.0"]], "keras-mismatch", "cannot save"),
        (["2.1.0", "numpy<2"], [["numpy", "1.24.4"]], "numpy-mismatch", "np.object"),
        (["2.18.0"], [["numpy", "1.26.4"], ["ml-dtypes", "0.6", "numpy>=2"]], "numpy-mismatch", "ml-dtypes 0.6"),
        (["2.22.0", "protobuf>=6.31"], [["protobuf", "3.20.3"]], "protobuf-mismatch", "protobuf>=6.31"),
        (["2.22.0", "keras>=3.12"], [["Keras", "2.15.0"]], "keras-mismatch", "keras 2.15.0 is installed"),
        (["2.22.0", "keras>=3.12"], [], "keras-mismatch", "not installed"),
        (["1.15.5"], [["keras", "2.11.0"]], "keras-mismatch", "keras<2.4"),
        (["2.22.0"], [["tf-keras", "2.18.0", "tensorflow<2.19"]], "tf-keras-mismatch", "tf-keras==2.22.*"),
        (["2.18.0"], [["tensorflow-io", "0.37.1", IO]], "tensorflow-io-mismatch", "provide nothing"),
        (["2.17.0"], [["tensorflow-io", "0.37.0", IO]], "tensorflow-io-mismatch", "0.37.0 needs"),
        (["2.17.0"], [["tensorflow-io", "0.37.1", IO]], None, ""),
        (["2.22.0", "h5py<3.15"], [["h5py", "3.15.1"]], "requirement-unmet", "h5py<3.15"),
        (["2.22.0", "a; extra == 'cuda'", "b; python_version < '3'", "c (>=1.*.x"], [], None, ""),
        (["2.22.0", "keras>=3.12"], [["keras", "3.12.0.dev1"]], None, ""),
        (["2.22.0", "keras-nightly>=3"], [["keras-nightly", "3.1"], ["numpy", "2.4"]], None, ""),
    ],
)
def test_versions(place, tensorflow, others, code, words):
    place.tensorflow(*tensorflow)
    for package in others:
        place.install(*package)
    answer = place.ask()
    assert answer.codes == ([code] if code else [])
    assert answer.status == int(code not in (None, "requirement-unmet"))
    assert not code or words in answer.about(code)


def test_old_generated_code_against_new_protobuf(place, monkeypatch):
    place.tensorflow("2.7.1", "protobuf>=3.9")
    place.install("protobuf", "4.21.0")
    assert place.ask().codes == []
    put(place.site / "tensorflow/core/framework/tensor_shape_pb2.py", "fields=[_descriptor.FieldDescriptor(")
    assert '"protobuf<3.21"' in place.ask().about("protobuf-mismatch")
    monkeypatch.setenv("PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION", "python")
    assert place.ask().codes == ["protobuf-pure-python"]


def test_legacy_keras(place, monkeypatch):
    place.tensorflow(name="tensorflow-cpu")
    monkeypatch.setenv("TF_USE_LEGACY_KERAS", "1")
    assert place.ask().codes == ["tf-keras-missing"]
    place.install("tf-keras", "2.22.0", "tensorflow<2.23,>=2.22")
    assert place.ask().codes == []
    monkeypatch.setenv("TF_USE_LEGACY_KERAS", "TRUE")
    assert place.ask().codes == ["legacy-keras-ignored"]


def test_two_distributions_clash_but_a_stub_does_not(place):
    place.tensorflow("2.15.0", name="tensorflow-intel")
    place.install("tensorflow", "2.15.0", "tensorflow-intel==2.15.0")
    assert place.ask().codes == []
    place.tensorflow("2.10.0", name="tensorflow-gpu")
    assert "tensorflow-intel 2.15.0 and tensorflow-gpu 2.10.0" in place.ask().about("tensorflow-installed-twice")


def test_a_copy_further_along_the_path_is_ignored(place, tmp_path):
    shutil.move(place.tensorflow("2.22.0", "absent"), put(tmp_path / "later/x").parent)
    put(place.site / "later.pth", str(tmp_path / "later"))
    place.tensorflow("2.20.0")
    answer = place.ask()
    assert (answer.codes, answer["packages"]) == ([], {"tensorflow": "2.20.0"})


def test_missing_files(place):
    assert place.ask("--run").codes == ["tensorflow-missing"]
    place.tensorflow()
    (place.site / "tensorflow/libtensorflow_cc.so.2").unlink()
    assert "libtensorflow_cc.so.2 is gone" in place.ask().about("tensorflow-damaged")
    shutil.rmtree(place.site / "tensorflow")
    assert place.ask().codes == ["tensorflow-damaged"]


def test_the_users_folder_and_start_up_noise_change_nothing(place, tmp_path, monkeypatch):
    place.tensorflow()
    put(place.site / "noise.pth", "import sys; sys.stdout.write('hello {')")
    for name in ("json.py", "platform.py", "tensorflow/__init__.py"):
        put(tmp_path / name, "raise SystemExit(3)")
    monkeypatch.setenv("PYTHONPATH", ".")
    answer = place.ask()
    assert (answer.status, answer["build"]["version"]) == (0, "2.22.0")
