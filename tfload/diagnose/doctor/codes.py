"""Every code, with its severity and meaning. Codes are stable, and docs/doctor.md lists them."""

# Only a problem makes the exit status 1.
SEVERITIES = ("problem", "advice", "harmless")

_PROBLEMS = {
    "gpu-newer-than-build": "The GPU is newer than any that this TensorFlow has machine code for",
    "gpu-older-than-build": "The GPU is older than any that this TensorFlow has code for",
    "no-kernel-for-gpu": "TensorFlow or a custom op has no code that this GPU can run",
    "gpu-kernel-not-loaded": "CUDA refused a handle, most often because a kernel could not be loaded for this GPU",
    "cpu-only-build": "There is an NVIDIA GPU, but this TensorFlow was built without CUDA",
    "cuda-libraries-missing": "CUDA libraries are missing, so TensorFlow cannot use a GPU",
    "cuda-compiler-missing": "XLA cannot find the CUDA compiler's files",
    "cudnn-mismatch": "The cuDNN that was loaded does not fit this TensorFlow",
    "cuda-library-failed": "cuDNN or cuBLAS could not start",
    "driver-too-old": "The NVIDIA driver is too old for this TensorFlow's CUDA",
    "driver-not-working": "The NVIDIA driver does not work",
    "visible-devices-invalid": "CUDA_VISIBLE_DEVICES names a GPU that is not there",
    "tensorflow-missing": "TensorFlow is not installed in this environment",
    "tensorflow-damaged": "Some of TensorFlow's files are missing",
    "tensorflow-installed-twice": "Two TensorFlow distributions are installed over each other",
    "tensorflow-mismatch": "A package needs another version of TensorFlow",
    "numpy-mismatch": "NumPy does not fit TensorFlow or a package that it loads",
    "protobuf-mismatch": "protobuf does not fit TensorFlow",
    "keras-mismatch": "Keras does not fit TensorFlow or the program",
    "tf-keras-mismatch": "tf-keras does not fit TensorFlow",
    "tf-keras-missing": "TF_USE_LEGACY_KERAS is set, but tf-keras is not installed",
    "tensorflow-io-mismatch": "tensorflow-io does not fit TensorFlow",
    "api-removed": "The program uses a part of TensorFlow 1 that is gone",
    "cpu-lacks-instructions": "The CPU lacks instructions that this TensorFlow uses",
    "gpu-out-of-memory": "The GPU ran out of memory",
    "out-of-memory": "The process ran out of main memory, or was killed",
    "shared-memory-full": "Shared memory ran out",
    "loss-not-finite": "The loss became NaN or infinite",
    "run-failed": "The trial run ended with an error",
    "run-crashed": "The trial run crashed",
    "run-timed-out": "The trial run did not finish in time",
    "gpu-not-found": "The driver lists a GPU, but TensorFlow found none",
    "slow-first-op": "The first op took very long",
    "results-differ": "An op gives wrong results",
    "cannot-overfit": "A small model cannot learn one batch",
}
_ADVICE = {
    "gpu-fit-unknown": "Whether the GPU fits this TensorFlow could not be told",
    "gpu-without-driver": "The machine has an NVIDIA card, but no driver reaches it from here",
    "gpus-hidden": "CUDA_VISIBLE_DEVICES hides every GPU",
    "mixed-gpus": "The GPUs are of different models",
    "gpu-not-used": "TensorFlow saw no GPU or no driver",
    "ptxas-too-old": "The CUDA compiler is older than the GPU",
    "gpu-memory-tight": "The GPU's memory is nearly used up",
    "large-allocation": "One tensor takes a large share of main memory",
    "requirement-unmet": "A package's declared requirement is not met",
    "legacy-keras-ignored": "TF_USE_LEGACY_KERAS has a value that TensorFlow ignores",
    "protobuf-pure-python": "protobuf runs as pure Python",
    "cpu-quota": "TensorFlow will start more threads than this process has CPUs for",
    "too-many-threads": "A variable asks for more threads than there are CPUs",
    "too-few-threads": "A variable leaves CPUs idle",
    "onednn-off": "oneDNN is off on a CPU that it is made for",
    "unused-instructions": "This TensorFlow leaves the CPU's wider instructions unused",
    "memory-limit": "The memory limit is far below the machine's memory, or small",
    "small-shared-memory": "/dev/shm is small",
    "retracing": "A tf.function is traced again and again",
    "input-ran-out": "The input ended before the epoch did",
}
_HARMLESS = {
    "some-gpus-hidden": "CUDA_VISIBLE_DEVICES hides some of the GPUs",
    "factory-registered-twice": "A CUDA plugin registered itself twice",
    "tensorrt-missing": "TensorRT is not installed",
    "numa-node": "The system does not say which NUMA node the GPU is on",
    "onednn-notice": "oneDNN is on",
    "cpu-instructions-notice": "The CPU has instructions that not every op uses",
    "early-logging": "Messages came before logging was set up",
    "end-of-sequence": "A dataset reached its end",
}

CODES = {
    code: (severity, summary)
    for severity, group in zip(SEVERITIES, (_PROBLEMS, _ADVICE, _HARMLESS), strict=True)
    for code, summary in group.items()
}
