"""A GPU against a build: whether it runs, what to expect if not, and which release cures it."""

from tfload.diagnose.doctor.build import Build, dotted
from tfload.diagnose.doctor.environment import numbers
from tfload.diagnose.doctor.gpu import releases
from tfload.diagnose.doctor.gpu.devices import Gpu
from tfload.diagnose.doctor.report import DoctorReport

GOOD = ("native", "compatible")
SYMPTOMS = (
    "Expect a start-up of 20 minutes or more while the driver compiles PTX, and then possibly a loss that is NaN or "
    "does not move, with no error, or CUDA_ERROR_INVALID_PTX."
)

_CANNOT_RUN = 'It cannot run at all: expect the GPU to be ignored, or "no kernel image is available".'


def fit(capability: int | None, build: Build | None) -> str:
    """How the GPU can run the build: "native", "compatible", "ptx-only", "unusable" or "unknown"."""
    if build and build.kind in ("cpu", "rocm"):
        return "unusable"
    if capability is None or build is None or not (build.machine_code or build.ptx):
        return "unknown"
    if capability in build.machine_code:
        return "native"
    # Machine code runs on later minor versions of its own generation, and PTX on anything later.
    if any(target // 10 == capability // 10 and target < capability for target in build.machine_code):
        return "compatible"
    return "ptx-only" if any(target <= capability for target in build.ptx) else "unusable"


def supporting(capability: int) -> tuple[str, str] | None:
    """The first and last releases in the table that have machine code for it."""
    rows = [row for row in releases.TABLE if fit(capability, row.build(row.first)) in GOOD]
    return (rows[0].first, rows[-1].last) if rows else None


def cure(capability: int, version: str = "") -> str:
    """Say which TensorFlow to install for this GPU, in place of `version`."""
    if not (span := supporting(capability)):
        if capability < min(releases.TABLE[-1].machine_code):
            return f"No release since {releases.TABLE[0].first} supports it. Train on the CPU or on a newer GPU."
        return (
            f"No release up to {releases.NEWEST} has machine code for {dotted(capability)}. Use NVIDIA's TensorFlow "
            f"container, or build from source for sm_{capability}. Otherwise take the newest release, check it with "
            "`tfload doctor --run`, and set CUDA_CACHE_MAXSIZE=4294967296, which shortens later start-ups and no more."
        )
    first, last = span
    if last != releases.NEWEST:
        return f"Install TensorFlow {last}, the last release with machine code for {dotted(capability)}."
    if numbers(version)[:2] >= numbers(first):
        return f"Install the official Linux wheel: from {first} on, it has machine code for {dotted(capability)}."
    remedy = f"Install TensorFlow {first} or later: no earlier one has machine code that runs on {dotted(capability)}."
    if version.startswith("1."):
        remedy += " `tfload migrate` converts TensorFlow 1 code."
    return remedy


def check(gpus: list[Gpu], build: Build | None, report: DoctorReport) -> None:
    report.gpus = []
    for gpu in gpus:
        capability = gpu.capability
        span = supporting(capability) if capability else None
        facts = {"name": gpu.name, "capability": dotted(capability) if capability else None, "visible": gpu.visible}
        report.gpus.append({**facts, "fit": fit(capability, build), "releases": span and list(span)})
    visible = [gpu for gpu in gpus if gpu.visible]
    if build:
        # The newest first, as the release that cures it is the one to name.
        for gpu in sorted(visible, key=lambda gpu: -(gpu.capability or 0)):
            _check_gpu(gpu, build, report)
    if len(names := dict.fromkeys(gpu.name for gpu in visible)) > 1:
        remedy = (
            "Training on all of them goes at the pace of the slowest. Choose alike ones with CUDA_VISIBLE_DEVICES, "
            "and set CUDA_DEVICE_ORDER=PCI_BUS_ID so that its numbers are those of nvidia-smi."
        )
        report.add("mixed-gpus", ", ".join(names), remedy=remedy)


def _check_gpu(gpu: Gpu, build: Build, report: DoctorReport) -> None:
    capability, verdict = gpu.capability, fit(gpu.capability, build)
    if verdict in GOOD:
        return
    about = f"{gpu.name} has compute capability {dotted(capability) if capability else 'unknown'}."
    if build.kind in ("cpu", "rocm"):
        remedy = (
            "To train on it, uninstall this build and `pip install 'tensorflow[and-cuda]'` (for 2.0 and older, "
            "tensorflow-gpu). On Windows, releases after 2.10 use a GPU only under WSL2."
        )
        report.add("cpu-only-build", about, f"TensorFlow {build.version} is a {build.kind} build.", remedy=remedy)
    elif capability is None:
        remedy = "Look up the card's compute capability, and pass it as in `tfload doctor --gpu 8.6`."
        report.add("gpu-fit-unknown", f"The driver does not give the capability of {gpu.name}.", remedy=remedy)
    elif verdict == "unknown":
        evidence = f"The files of TensorFlow {build.version} do not say which GPUs it was built for."
        report.add("gpu-fit-unknown", evidence, remedy="Try it with `tfload doctor --run`.")
    else:
        ptx = f"PTX up to {dotted(max(build.ptx))}" if build.ptx else "no PTX"
        has = f"TensorFlow {build.version} has machine code for {dotted(*build.machine_code) or 'none'}, and {ptx}."
        targets = build.machine_code + build.ptx
        if verdict == "ptx-only" or capability > max(targets):
            code = "gpu-newer-than-build"
        elif capability < min(targets):
            code = "gpu-older-than-build"
        else:
            code = "no-kernel-for-gpu"
        expect = SYMPTOMS if verdict == "ptx-only" else _CANNOT_RUN
        report.add(code, about, has, expect, remedy=cure(capability, build.version))
