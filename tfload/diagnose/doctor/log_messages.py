"""The log messages that are known, in TensorFlow's own words, and what to do about each."""

from tfload.diagnose.doctor.gpu.devices import REPAIR_DRIVER
from tfload.diagnose.doctor.machine import NO_AVX

_ASK = "`tfload doctor --python PATH`, on that machine, names"
_LOAD = r"(?:Could not (?:load dynamic|dlopen) library '|ImportError: (?:Could not find ')?)"

# Code, patterns, remedy. A line gets the first code that matches, so the narrower patterns come first.
MESSAGES: tuple[tuple[str, tuple[str, ...], str], ...] = (
    (
        "gpu-newer-than-build",
        ("not built with CUDA kernel binaries", "jit-compiled from PTX", "CUDA_ERROR_INVALID_PTX", "PTX JIT comp"),
        f"Install a TensorFlow that has machine code for the GPU. {_ASK} the release.",
    ),
    (
        "gpu-older-than-build",
        ("minimum required Cuda capability",),
        f"Install an older TensorFlow, or use a newer GPU. {_ASK} the release.",
    ),
    (
        "no-kernel-for-gpu",
        ("no kernel image is available", "CUDA_ERROR_NO_BINARY_FOR_GPU", "device kernel image is invalid"),
        f"The GPU is too old or too new for the build; recompile any custom op for it. {_ASK} a release that fits.",
    ),
    (
        "gpu-kernel-not-loaded",
        ("CUDA_ERROR_INVALID_HANDLE", "cudaErrorInvalidResourceHandle", "invalid resource handle"),
        "This mostly follows an earlier error, when the GPU is newer than the build, so look at the start of the log. "
        f"{_ASK} a release that fits. If this one does, give PyTorch or Numba a process of its own.",
    ),
    (
        "driver-too-old",
        ("driver version is insufficient", "INSUFFICIENT_DRIVER", "UNSUPPORTED_PTX_VERSION", "unsupported toolchain"),
        f"Update the NVIDIA driver. {_ASK} the oldest that will do.",
    ),
    (
        "tensorrt-missing",
        ("TF-TRT Warning", f"{_LOAD}(?:lib)?nvinfer", "Cannot dlopen some TensorRT"),
        "None. TensorRT serves only to convert models for inference.",
    ),
    (
        "gpu-not-used",
        (
            *("Could not find cuda drivers", "kernel driver does not appear to be running", "no NVIDIA GPU device"),
            *(rf"{_LOAD}(?:libcuda\.so|nvcuda\.dll)", r"call to cuInit.{0,80}(?:NO_DEVICE|\(303\)|\(-1\)|\(34\))"),
        ),
        "Harmless on a machine without a GPU. Otherwise check nvidia-smi, CUDA_VISIBLE_DEVICES and, in a container, "
        "`--gpus all`.",
    ),
    (
        "driver-not-working",
        ("ailed call to cuInit", "does not match DSO version", "Driver/library version mismatch"),
        REPAIR_DRIVER,
    ),
    (
        "cuda-libraries-missing",
        (rf"{_LOAD}(?:lib)?cu(?:dart|blas|fft|rand|solver|sparse|dnn)", "Cannot dlopen some GPU libraries"),
        "Install the very versions named: `pip install 'tensorflow[and-cuda]'` from 2.14 on, and before that CUDA and "
        "cuDNN on the library path. On a machine without a GPU, ignore it.",
    ),
    (
        "cudnn-mismatch",
        ("Loaded runtime CuDNN library",),
        "Install the cuDNN that it was compiled with, or a later one of that major version, and take other copies off "
        "LD_LIBRARY_PATH. PyTorch in the same environment may have pinned an older one.",
    ),
    (
        "cuda-library-failed",
        (
            *("Could not create cudnn handle", "Failed to get convolution algorithm", "failed to create cublas handle"),
            *("DNN library initialization failed", "DNN library is not found", r"Blas x?GEMM\w* launch failed"),
        ),
        "Mend any other problem first. If there is none, the GPU's memory is probably taken: end other processes on "
        "it, and set TF_FORCE_GPU_ALLOW_GROWTH=true.",
    ),
    (
        "cuda-compiler-missing",
        ("libdevice not found", "Can't find libdevice directory", "No PTX compilation provider is available"),
        "Install 'tensorflow[and-cuda]', or set XLA_FLAGS=--xla_gpu_cuda_data_dir= to the folder that holds nvvm/.",
    ),
    (
        "ptxas-too-old",
        ("ptxas does not support CC", r"Value 'sm_\w+' is not defined for option"),
        "The driver compiles in its place, which works but is slower. Put a newer CUDA's ptxas on PATH.",
    ),
    (
        "gpu-memory-tight",
        ("this is not a failure", "Garbage collection: deallocate free memory"),
        "Training goes on, with slower algorithms. A smaller batch or mixed precision leaves more room.",
    ),
    (
        "out-of-memory",
        (
            *(r"OOM when allocating.{0,300}device:CPU", "std::bad_alloc", r"MemoryError(?::|\s*$)", "oom[-_]kill"),
            *("OOMKilled", r"Killed(?<!\SKilled)(?:\s*$|\s+python| process \d)"),
        ),
        "Use smaller shuffle buffers and no in-memory cache(), or load with tfload and a `memory_budget`. After a bare "
        "`Killed`, `dmesg` tells whether memory was the cause.",
    ),
    (
        "gpu-out-of-memory",
        ("OOM when allocating", "ran out of memory trying", "CUDA_ERROR_OUT_OF_MEMORY", "Out of memory while trying"),
        "Use a smaller batch or mixed precision, and see with nvidia-smi whether another process holds the memory.",
    ),
    (
        "large-allocation",
        (r"exceeds \d+% of (?:free )?system memory",),
        "If memory runs out, use a smaller batch, and read from files and not from one array.",
    ),
    (
        "shared-memory-full",
        ("while creating shared memory segment", "insufficient shared memory", "failed to extend /dev/shm"),
        "Enlarge /dev/shm. In Docker, pass `--shm-size=1g`.",
    ),
    (
        "protobuf-mismatch",
        (
            *("Descriptors cannot (?:not )?be created directly", "incompatible Protobuf Gencode/Runtime"),
            *(r"cannot import name '\w+' from 'google\.protobuf", "object has no attribute 'GetPrototype'"),
        ),
        f'For "Descriptors cannot be created", install "protobuf<3.21". {_ASK} the versions that fit.',
    ),
    (
        "numpy-mismatch",
        (
            *("compiled using NumPy 1", "_ARRAY_API not found", r"numpy\.dtype size changed", "multiarray failed to"),
            *("compiled against API version", r"module 'numpy' has no attribute '(?:object|bool|int|float|typeDict)'"),
            *("was removed in the NumPy 2", r"Cannot convert a symbolic Tensor \(\S*strided_slice"),
        ),
        f'Install a NumPy of the age of this TensorFlow: "numpy<2" before 2.18, and "numpy<1.20" before 2.5. {_ASK} '
        "the versions that fit.",
    ),
    (
        "tf-keras-missing",
        ("do not have the tf_keras package", "No module named 'tf_keras'"),
        "Install the tf-keras that has TensorFlow's version number, or unset TF_USE_LEGACY_KERAS.",
    ),
    (
        "keras-mismatch",
        (
            "Keras cannot be imported",
            "not (?:available|supported) (?:with|in) Keras 3",
            "Another metric with the same name",
            *(r"No module named '(?:tensorflow\.)?keras[.']", "Keras requires TensorFlow"),
        ),
        "For Keras 2 code on TensorFlow 2.16 or later, run `tfload migrate`, or install tf-keras and set "
        f"TF_USE_LEGACY_KERAS=1. {_ASK} the Keras that fits.",
    ),
    (
        "tensorflow-io-mismatch",
        ("unable to load libtensorflow_io", "File system scheme 's3' not implemented"),
        "Each tensorflow-io loads on one or two releases, and 0.37.1 on none after 2.17. tfload's loaders read s3:// "
        "without it.",
    ),
    (
        "api-removed",
        (
            r"No module named '?tensorflow\.contrib",
            r"module 'tensorflow[\w.]*' has no attribute '(?:Session|placeholder|contrib|ConfigProto|\w+_input_producer"
            r"|\w+Reader|get_variable|variable_scope|app|flags|\w+_default_graph|shuffle_batch|start_queue_runners)'",
        ),
        "`tfload migrate` converts the program.",
    ),
    (
        "tensorflow-missing",
        (r"No module named '?tensorflow'?\s*$",),
        "Activate the environment that has TensorFlow, or install it in this one.",
    ),
    ("cpu-lacks-instructions", ("Illegal instruction", "TensorFlow library was compiled to use"), NO_AVX),
    (
        "loss-not-finite",
        (
            r"loss(?::| =|=) ?-?(?:nan|NaN)\b",
            r" - loss: -?inf\b",
            "diverged with loss = NaN",
            "NaN loss during training",
        ),
        "Lower the learning rate, and look for NaN in the data with `tfload inspect`. `tfload doctor --run` tells "
        "whether the installation can train at all.",
    ),
    (
        "input-ran-out",
        ("Your input ran out of data",),
        "Leave out steps_per_epoch, or repeat the dataset. A generator object lasts one epoch: pass its function to "
        "`tfload.from_generator`.",
    ),
    (
        "retracing",
        (r"triggered tf\.function retracing",),
        "Make the function once, outside the loop, and pass it tensors of one shape and not Python numbers.",
    ),
    (
        "factory-registered-twice",
        (r"Unable to register cu\w+ factory", "computation placer already registered"),
        "None, though it is marked as an error. The first registration stands.",
    ),
    ("numa-node", ("NUMA node read from SysFS", "open file to read NUMA node", "identify NUMA node"), "None."),
    (
        "onednn-notice",
        ("oneDNN custom operations are on",),
        "None. The last digits of results may differ from those with TF_ENABLE_ONEDNN_OPTS=0.",
    ),
    (
        "cpu-instructions-notice",
        ("Your CPU supports instructions", "TensorFlow binary is optimized", "library wasn't compiled to use"),
        "None. Only training on the CPU could gain from a build of your own.",
    ),
    ("early-logging", ("before absl::InitializeLog",), "None."),
    ("end-of-sequence", ("aborting with status: OUT_OF_RANGE: End of sequence",), "None. That is how an epoch ends."),
)
