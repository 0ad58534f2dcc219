import types

import pytest

from tests.diagnose.doctor.support import RTX_3090, RTX_5090, T4, Answer, posix_only, put
from tfload.diagnose.doctor.gpu import devices
from tfload.diagnose.doctor.scripts import ask_nvml

pytestmark = [posix_only, pytest.mark.timeout(60)]


@pytest.mark.parametrize(
    ("gpu", "release", "fit", "code", "cure"),
    [
        ("8.6", "2.1.0", "ptx-only", "gpu-newer-than-build", "2.4 or later"),
        ("sm_80", "1.15", "ptx-only", "gpu-newer-than-build", "tfload migrate"),
        ("9.0", "2.15.0rc0", "ptx-only", "gpu-newer-than-build", "2.16 or later"),
        ("12.0", "2.22", "ptx-only", "gpu-newer-than-build", "No release up to 2.22"),
        ("10.0", "2.4", "ptx-only", "gpu-newer-than-build", "No release up to 2.22"),
        ("3.7", "2.15", "unusable", "gpu-older-than-build", "TensorFlow 2.14, the last"),
        ("5.2", "2.17.1", "unusable", "gpu-older-than-build", "TensorFlow 2.16, the last"),
        ("2.1", "2.10", "unusable", "gpu-older-than-build", "No release since"),
        ("8.6", "2.4.0", "compatible", None, ""),
        ("7.5", "2.1.0", "compatible", None, ""),
        ("8.9", "2.10", "compatible", None, ""),
        ("8,9", "tensorflow==2.17.0", "native", None, ""),
    ],
)
def test_a_pair_that_is_not_installed(monkeypatch, gpu, release, fit, code, cure):
    monkeypatch.setenv("OMP_NUM_THREADS", "9999")
    answer = Answer("--gpu", gpu, "--tensorflow", release, status=int(bool(code)))
    assert (answer["gpus"][0]["fit"], answer.codes) == (fit, [code] if code else [])
    assert answer["python"] is answer["packages"] is answer["machine"] is None
    assert not code or cure in answer.about(code)


def test_a_gpu_alone_is_held_against_the_installed_build_and_nothing_else(place):
    assert place.ask("--gpu", "8.6")["gpus"][0]["releases"] == ["2.4", "2.22"]
    place.tensorflow("2.22.0", "numpy")
    assert place.ask("--gpu", "12.0").codes == ["gpu-newer-than-build"]


def test_a_release_alone_is_held_against_this_machines_gpu_and_driver(place):
    place.gpus(RTX_3090, driver="470.57.02")
    assert [Answer("--tensorflow", version).codes for version in ("2.3", "2.14", "2.15")] == [
        ["gpu-newer-than-build"],
        [],
        ["driver-too-old"],
    ]


@pytest.mark.parametrize(
    ("models", "codes", "status"),
    [
        ([RTX_3090, RTX_3090], [], 0),
        ([RTX_5090], ["gpu-newer-than-build"], 1),
        ([RTX_3090, T4], ["mixed-gpus"], 0),
        ([("Tesla K80", "3.7"), T4], ["gpu-older-than-build", "mixed-gpus"], 1),
    ],
)
def test_the_machines_cards(place, models, codes, status):
    place.tensorflow()
    place.gpus(*models)
    answer = place.ask()
    assert (answer.codes, answer.status) == (codes, status)
    assert [(gpu["name"], gpu["capability"]) for gpu in answer["gpus"]] == models


def test_a_build_without_ptx_cannot_run_on_a_newer_card(place):
    place.tensorflow()
    put(place.site / "tensorflow/python/platform/build_info.py", "{'is_cuda_build': True, 'x': ['sm_60', 'sm_86']}")
    place.gpus(RTX_5090, T4)
    answer = place.ask()
    assert "cannot run at all" in answer.about("gpu-newer-than-build")
    assert "official Linux wheel" in answer.about("no-kernel-for-gpu")


def test_a_cpu_build_is_a_problem_only_beside_a_gpu(place):
    place.tensorflow(cuda=False)
    assert place.ask().codes == []
    place.gpus(T4)
    assert place.ask().codes == ["cpu-only-build"]


def test_libraries_are_missed_only_beside_a_gpu_and_found_on_the_path(place, tmp_path, monkeypatch):
    place.tensorflow()
    (place.site / "nvidia/cudnn/lib/libcudnn.so.9").rename(place.site / "nvidia/cudnn/lib/libcudnn.so.8")
    assert place.ask().codes == []
    place.gpus(T4)
    about = place.ask().about("cuda-libraries-missing")
    assert ": libcudnn.so.9." in about
    assert "tensorflow[and-cuda]==2.22.0" in about
    folder = put(tmp_path / "cuda-12/lib64/libcudnn.so.9").parent
    assert f"Add {folder} to" in place.ask().about("cuda-libraries-missing")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(folder))
    assert place.ask().codes == []


def test_an_old_driver_will_do_with_the_compatibility_package(place, tmp_path, monkeypatch):
    place.tensorflow()
    place.gpus(T4, driver="470.57.02")
    assert "525 or later" in place.ask().about("driver-too-old")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(put(tmp_path / "compat/libcuda.so.1").parent))
    assert place.ask().codes == []


@pytest.mark.parametrize(
    ("value", "order", "codes"),
    [
        ("", "", ["gpus-hidden"]),
        ("-1", "", ["gpus-hidden"]),
        ("2", "", ["visible-devices-invalid", "gpus-hidden"]),
        ("GPU-00", "", ["some-gpus-hidden"]),
        ("0", "PCI_BUS_ID", ["some-gpus-hidden"]),
        ("0,x,1", "PCI_BUS_ID", ["visible-devices-invalid", "some-gpus-hidden"]),
        ("0", "", ["gpu-newer-than-build", "mixed-gpus", "some-gpus-hidden"]),
        ("1, 0", "", ["gpu-newer-than-build", "mixed-gpus"]),
    ],
)
def test_hidden_cards_are_not_judged(place, monkeypatch, value, order, codes):
    place.gpus(T4, RTX_5090)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", value)
    monkeypatch.setenv("CUDA_DEVICE_ORDER", order)
    assert Answer("--tensorflow", "2.22").codes == codes


def test_an_old_nvidia_smi_is_helped_by_nvml(place, monkeypatch):
    place.gpus(RTX_3090, driver="460.32", old=True)
    answer = Answer("--tensorflow", "2.1", status=0)
    assert (answer.codes, answer["driver"]) == (["gpu-fit-unknown"], "460.32")

    def fill(value):
        return lambda *arguments: setattr(arguments[-2], "value", value)

    def set_numbers(*values):
        def call(*arguments):
            for pointer, value in zip(arguments[-len(values) :], values, strict=True):
                pointer.contents.value = value

        return call

    nvml = types.SimpleNamespace(
        nvmlInit_v2=int,
        nvmlShutdown=int,
        nvmlDeviceGetCount_v2=set_numbers(1),
        nvmlDeviceGetHandleByIndex_v2=set_numbers(77),
        nvmlDeviceGetCudaComputeCapability=set_numbers(8, 6),
        nvmlDeviceGetUUID=fill(b"GPU-1"),
        nvmlSystemGetDriverVersion=fill(b"460.32"),
        nvmlDeviceGetName=fill(b"A40"),
    )
    monkeypatch.setattr(devices, "_ask_nvml", lambda: (ask_nvml.ask(nvml)["rows"], ""))
    assert "A40 has compute capability 8.6" in Answer("--tensorflow", "2.1").about("gpu-newer-than-build")


@pytest.mark.parametrize(
    ("script", "on_bus", "codes"),
    [
        ("echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18", False, ["driver-not-working"]),
        ("/bin/sleep 30", False, ["driver-not-working"]),
        ("echo 'NVIDIA-SMI has failed'; exit 9", True, ["driver-not-working"]),
        ("echo 'NVIDIA-SMI has failed'; exit 9", False, []),
        (None, True, ["gpu-without-driver"]),
    ],
)
def test_a_driver_that_does_not_answer(place, monkeypatch, script, on_bus, codes):
    if script:
        place.tool("nvidia-smi", script)
        monkeypatch.setattr(devices, "SECONDS", 0.2 if "sleep" in script else 15)
    put(devices.PCI_DEVICES / "01/vendor", "0x10de\n")
    put(devices.PCI_DEVICES / "01/class", "0x030000\n" if on_bus else "0x040300\n")
    assert Answer("--tensorflow", "2.22").codes == codes
