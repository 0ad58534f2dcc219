"""The logs are made up, around the words that TensorFlow uses."""

import gzip
import io

import pytest

from tests.diagnose.doctor.support import Answer, doctor, put
from tfload.diagnose.doctor import log
from tfload.diagnose.doctor.log_messages import MESSAGES
from tfload.diagnose.doctor.report import DoctorReport

STAMP = "2024-03-01 09:00:00.000001: W tensorflow/core/somewhere.cc:12] "
PTX = "TensorFlow was not built with CUDA kernel binaries compatible with compute capability 9.0. CUDA kernels will be"
NO_CUDART = "Could not load dynamic library 'libcudart.so.11.0'; dlerror: no such file"
LINES = [
    ("gpu-newer-than-build", PTX),
    ("gpu-newer-than-build", "'cuModuleLoadData(&module, data)' failed with 'CUDA_ERROR_INVALID_PTX'"),
    ("gpu-older-than-build", "Ignoring visible gpu device. The minimum required Cuda capability is 3.5."),
    ("no-kernel-for-gpu", "Internal: no kernel image is available for execution on the device"),
    ("gpu-kernel-not-loaded", "'cuLaunchKernel(function, 1, 1, 1)' failed with 'CUDA_ERROR_INVALID_HANDLE' [Op:Cast]"),
    ("gpu-kernel-not-loaded", "Non-OK-status: GpuLaunchKernel(kernel) status: INTERNAL: invalid resource handle"),
    ("gpu-kernel-not-loaded", "CUDA runtime error: cudaErrorInvalidResourceHandle"),
    ("driver-too-old", "cudaGetDevice() failed. Status: CUDA driver version is insufficient for CUDA runtime version"),
    ("tensorrt-missing", "Could not load dynamic library 'libnvinfer.so.7'"),
    ("gpu-not-used", "failed call to cuInit: UNKNOWN ERROR (303)"),
    ("driver-not-working", "failed call to cuInit: CUDA_ERROR_UNKNOWN: unknown error"),
    ("cuda-libraries-missing", NO_CUDART),
    ("cuda-libraries-missing", "Could not load dynamic library 'cudnn64_8.dll'"),
    ("cuda-libraries-missing", "ImportError: libcublas.so.9.0: cannot open shared object file"),
    ("cudnn-mismatch", "Loaded runtime CuDNN library: 9.1.0 but source was compiled with: 9.3.0."),
    ("cuda-library-failed", "Could not create cudnn handle: CUDNN_STATUS_INTERNAL_ERROR"),
    ("cuda-compiler-missing", "libdevice not found at ./libdevice.10.bc"),
    ("ptxas-too-old", "Falling back to the CUDA driver for PTX compilation; ptxas does not support CC 8.9"),
    ("gpu-memory-tight", "Allocator (GPU_0_bfc) ran out of memory trying to allocate 2GiB. this is not a failure, but"),
    ("gpu-out-of-memory", "OOM when allocating tensor with shape[9,9] and type float on /device:GPU:0"),
    ("out-of-memory", "OOM when allocating tensor with shape[9,9] and type float on /device:CPU:0"),
    ("out-of-memory", "Killed"),
    ("large-allocation", "Allocation of 9000000000 exceeds 10% of free system memory."),
    ("shared-memory-full", "NCCL WARN Error while creating shared memory segment /dev/shm/nccl-a"),
    ("protobuf-mismatch", "TypeError: Descriptors cannot not be created directly."),
    ("numpy-mismatch", "AttributeError: _ARRAY_API not found"),
    ("numpy-mismatch", "AttributeError: module 'numpy' has no attribute 'object'."),
    ("tf-keras-missing", "ModuleNotFoundError: No module named 'tf_keras'"),
    ("keras-mismatch", "AttributeError: `dense` is not available with Keras 3."),
    ("tensorflow-io-mismatch", "UserWarning: unable to load libtensorflow_io_plugins.so"),
    ("api-removed", "AttributeError: module 'tensorflow' has no attribute 'placeholder'"),
    ("tensorflow-missing", "ModuleNotFoundError: No module named 'tensorflow'"),
    ("cpu-lacks-instructions", "Illegal instruction (core dumped)"),
    ("loss-not-finite", "9/9 - 1s - loss: nan"),
    ("loss-not-finite", "NanLossDuringTrainingError: NaN loss during training."),
    ("input-ran-out", "UserWarning: Your input ran out of data; interrupting training."),
    ("retracing", "5 out of the last 5 calls to <function f> triggered tf.function retracing."),
    ("factory-registered-twice", "Unable to register cuFFT factory: Attempting to register factory for plugin cuFFT"),
    ("numa-node", "successful NUMA node read from SysFS had negative value (-1)"),
    ("onednn-notice", "oneDNN custom operations are on. You may see slightly different numerical results"),
    ("cpu-instructions-notice", "Your CPU supports instructions that this TensorFlow binary was not compiled to use"),
    ("early-logging", "WARNING: All log messages before absl::InitializeLog() is called are written to STDERR"),
    ("end-of-sequence", "Local rendezvous is aborting with status: OUT_OF_RANGE: End of sequence"),
]


def explained(*lines):
    log.explain(io.StringIO("\n".join(lines) + "\n"), report := DoctorReport())
    return {finding.code: finding for finding in report.findings}


def test_each_message_gets_its_own_code_and_line():
    assert {code for code, _ in LINES} == {code for code, _, _ in MESSAGES}
    for code, line in LINES:
        findings = explained("Epoch 1", "", STAMP + line, "done")
        assert list(findings) == [code], line
        assert findings[code].evidence[0].startswith("line 3: ")
        assert findings[code].evidence[0].endswith(line[-20:])


def test_an_invalid_handle_is_left_to_its_cause():
    assert list(explained(PTX, "failed with 'CUDA_ERROR_INVALID_HANDLE'")) == ["gpu-newer-than-build"]


def test_an_ordinary_log_raises_no_alarm():
    assert not explained(
        "Training with Keras 3.4, best_loss=inf; val_loss improved from inf to 0.3; loss: nanoseconds",
        "Successfully opened dynamic library libcudart.so.11.0",
        "name: GeForce RTX 3090 computeCapability: 8.6",
        "class 7: RoadKilled",
        "except MemoryError as error:",
    )


def test_harmless_messages_leave_the_status_0():
    text = "\n".join(line for code, line in LINES if code in ("factory-registered-twice", "tensorrt-missing"))
    assert doctor("--log", "-", input=text, status=0).stdout.count("harmless [") == 2


def test_libraries_matter_only_if_there_may_be_a_gpu():
    vague, created = "Could not find cuda drivers on your machine", "Created device /job:localhost/device:GPU:0 with"
    assert list(explained(NO_CUDART, "failed call to cuInit: CUDA_ERROR_NO_DEVICE")) == ["gpu-not-used"]
    assert list(explained(vague, "Cannot dlopen some GPU libraries.")) == ["cuda-libraries-missing"]
    assert list(explained(vague)) == ["gpu-not-used"]
    assert not explained(vague, created)


@pytest.mark.parametrize("card", ["name: A40 computeCapability: 8.6", "name: A40 major: 8 minor: 6 memoryClockRate"])
def test_an_old_release_on_a_new_card_is_told_without_any_warning(card):
    opened = "Successfully opened dynamic library libcudart.so.10.1"
    finding = explained(card, opened)["gpu-newer-than-build"]
    assert finding.evidence[:2] == [f"line 1: {card}", f"line 2: {opened}"]
    assert "2.4 or later" in finding.remedy
    assert not explained(card.replace("8", "7"), opened)
    assert not explained(card, "Successfully opened dynamic library libcublas.so.11")


@pytest.mark.slow
def test_repeats_are_counted_and_lines_are_numbered_across_blocks():
    filler = ["x" * 2**20] * 5
    findings = explained(*filler, "1/9\r2/9\r3/9 - loss: nan", *["Killed"] * 1000)
    assert findings["loss-not-finite"].evidence == ["line 6: 3/9 - loss: nan"]
    assert findings["out-of-memory"].evidence == ["line 7: Killed", "and 999 more"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_logs_as_windows_and_terminals_save_them(tmp_path, encoding):
    text = f"Époque 1\r\n\x1b[33m{PTX.replace('CUDA', chr(27) + '[1mCUDA')}\x1b[0m\r\nKilled\r\n"
    for answer in (
        Answer("--log", put(tmp_path / "log", text.encode(encoding))),
        Answer("--log", "-", input=text.encode(encoding)),
    ):
        assert (answer.codes, answer["machine"]) == (["gpu-newer-than-build", "out-of-memory"], None)
        assert f"line 2: {PTX}\n" in answer.about("gpu-newer-than-build")
        assert "2.16 or later" in answer.about("gpu-newer-than-build")


def test_a_log_copied_from_a_web_page():
    assert list(explained(PTX.replace(" ", "\xa0"))) == ["gpu-newer-than-build"]


def test_a_logs_text_stays_text():
    output = doctor("--log", "-", input="loss: nan [bold]x[/bold] \x1b]0;title\x07 \x9b2J \u202e {0}").stdout
    assert r"[bold]x[/bold] \x1b]0;title\x07 \x9b2J \u202e {0}" in output


@pytest.mark.parametrize(
    ("data", "words"), [(b"", "is empty"), (gzip.compress(PTX.encode(), mtime=0), "zcat")], ids=[0, 1]
)
def test_what_is_no_log(tmp_path, data, words):
    assert words in doctor("--log", put(tmp_path / "log", data), status=2).stderr
