"""What an installed TensorFlow was built for, read from its files."""

import dataclasses
import re
from pathlib import Path

from tfload.diagnose.doctor.gpu import fatbin

_HEADERS = "include/third_party/gpus/cuda", "include/external/local_config_cuda/cuda/cuda"
_BINARIES = "libtensorflow_cc.so.?", "libtensorflow_framework.so.?", "python/_pywrap_tensorflow_internal.so"


@dataclasses.dataclass(frozen=True)
class Build:
    version: str
    # "cuda", "rocm", "cpu" or "unknown".
    kind: str
    source: str
    cuda: str | None = None
    cudnn: str | None = None
    # Compute capabilities, as in 86 for 8.6.
    machine_code: tuple[int, ...] = ()
    ptx: tuple[int, ...] = ()
    # The file names, on Linux, of the libraries without which it skips the GPU.
    libraries: tuple[str, ...] = ()


def dotted(*capabilities: int) -> str:
    """Capabilities as NVIDIA writes them: "8.6" for 86."""
    return ", ".join(f"{capability // 10}.{capability % 10}" for capability in capabilities)


def contents(root: Path) -> Path:
    """The folder with TensorFlow's files. From 1.15 to 2.1, `tensorflow` only forwards to another."""
    core = root.with_name("tensorflow_core")
    return core if core.is_dir() and not (root / "python").is_dir() else root


def text(path: Path) -> str:
    """A file's text, or "" if it cannot be read."""
    try:
        return path.read_text("utf-8", "replace")
    except OSError:
        return ""


def read(root: Path, version: str) -> Build:
    root = contents(root)
    info = text(root / "python/platform/build_info.py")
    header = "".join(text(root / folder / "cuda_config.h") for folder in _HEADERS)
    defines = {name: value.strip('" \r') for name, value in re.findall(r"#define TF_(\w+) (.*)", header)}
    if _setting(info, "is_rocm_build") == "True":
        return Build(version, "rocm", "build_info.py")
    if (is_cuda := _setting(info, "is_cuda_build")) == "False":
        return Build(version, "cpu", "build_info.py")

    # build_info.py says "10" for 10.1 in some releases, and nothing in others.
    cuda = _cuda(defines.get("CUDA_VERSION") or _setting(info, "cuda_version(?:_number)?"))
    cudnn = (defines.get("CUDNN_VERSION") or _setting(info, "cudnn_version(?:_number)?")).removeprefix("64_")
    listed = re.findall(r"['\"](sm|compute)_(\d+)[a-z]?['\"]", info)
    if listed:
        # compute_80 stands for both machine code and PTX.
        machine_code = tuple(sorted({int(target) for _, target in listed}))
        ptx = tuple(int(target) for kind, target in listed if kind == "compute")
        targets, source = (machine_code, ptx), "build_info.py"
    elif in_binaries := fatbin.targets(path for pattern in _BINARIES for path in root.glob(pattern)):
        targets, source = in_binaries, "its binaries"
    elif not is_cuda:
        return Build(version, "unknown", "no build_info.py")
    else:
        line = defines.get("CUDA_COMPUTE_CAPABILITIES") or defines.get("CUDA_CAPABILITIES", "")
        machine_code = tuple(sorted(map(int, re.findall(r"\d+", line.replace(".", "")))))
        targets = machine_code, machine_code[-1:]
        source = "cuda_config.h, with PTX assumed for the newest" if machine_code else "build_info.py"
    return Build(version, "cuda", source, cuda, cudnn or None, *targets, _libraries(defines, cuda, cudnn))


def _setting(info: str, name: str) -> str:
    """A value in build_info.py, whether written `name = value`, `'name': value` or `('name', value)`."""
    match = re.search(rf"\b{name}['\"]?\s*[=:,]\s*['\"]?([\w.]+)", info)
    return match[1] if match else ""


def _cuda(version: str) -> str | None:
    # Windows builds give the end of the DLL's name: 64_112.
    if match := re.fullmatch(r"64_(\d+)(\d)", version):
        return f"{match[1]}.{match[2]}"
    return version if re.fullmatch(r"\d+(\.\d+)*", version) else None


def _libraries(defines: dict[str, str], cuda: str | None, cudnn: str) -> tuple[str, ...]:
    names = "cudart", "cublas", "cufft", "cusolver", "cusparse"
    versions = {name: defines.get(f"{name.upper()}_VERSION") for name in names} | {"cudnn": cudnn}
    if cuda and "CUDA_VERSION" in defines:
        versions["cudart"] = versions["cudart"] or cuda
    return tuple(f"lib{name}.so.{version}" for name, version in versions.items() if version)
