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
    return ", ".join(f"{one // 10}.{one % 10}" for one in capabilities)


def contents(root: Path) -> Path:
    """From 1.15 to 2.1 the `tensorflow` folder only forwards to another."""
    core = root.with_name("tensorflow_core")
    return core if core.is_dir() and not (root / "python").is_dir() else root


def text(path: Path) -> str:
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
        targets, source = (machine_code, tuple(int(one) for kind, one in listed if kind == "compute")), "build_info.py"
    elif found := fatbin.targets(path for pattern in _BINARIES for path in root.glob(pattern)):
        targets, source = found, "its binaries"
    elif not is_cuda:
        return Build(version, "unknown", "no build_info.py")
    else:
        line = defines.get("CUDA_COMPUTE_CAPABILITIES") or defines.get("CUDA_CAPABILITIES", "")
        machine_code = tuple(sorted(map(int, re.findall(r"\d+", line.replace(".", "")))))
        targets = machine_code, machine_code[-1:]
        source = "cuda_config.h, with PTX assumed for the newest" if machine_code else "build_info.py"
    return Build(version, "cuda", source, cuda, cudnn or None, *targets, _libraries(defines, cuda, cudnn))


def _setting(info: str, name: str) -> str:
    """Whether written `name = value`, `'name': value` or `('name', value)`."""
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
