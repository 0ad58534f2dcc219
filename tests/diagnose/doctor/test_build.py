import dataclasses
import importlib.metadata
import platform
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.diagnose.doctor.support import HEADER, elf, fatbin, put
from tfload.diagnose.doctor import build
from tfload.diagnose.doctor.gpu import releases
from tfload.diagnose.doctor.gpu.fatbin import targets

LIBRARY = elf(text=fatbin([30]), nv_fatbin=fatbin([60, 75], [75]) + bytes(16) + fatbin([60, 75], [75]))
INFO, CONFIG = "python/platform/build_info.py", "include/external/local_config_cuda/cuda/cuda/cuda_config.h"


def test_targets_come_from_the_fatbin_section_alone(tmp_path):
    assert targets([put(tmp_path / "a.so", LIBRARY)]) == ((60, 75), (75,))


def test_a_target_that_few_modules_have_does_not_count(tmp_path):
    padded = elf(nv_fatbin=fatbin([70, 120]) + bytes(8) + fatbin([70], [70]) * 2)
    assert targets([put(tmp_path / "a.so", padded)]) == ((70,), (70,))


@pytest.mark.parametrize("content", [b"", b"MZ" + bytes(99), elf(text=b"x"), LIBRARY[:200]], ids=range(4))
def test_a_file_without_readable_gpu_code(tmp_path, content):
    assert targets([put(tmp_path / "a.so", content), tmp_path / "absent.so"]) is None


@pytest.mark.timeout(20)
@given(st.integers(0, len(LIBRARY) - 8), st.sampled_from([bytes(8), b"\xff" * 8]))
def test_damage_neither_raises_nor_hangs(tmp_path, at, damage):
    targets([put(tmp_path / "a.so", LIBRARY[:at] + damage + LIBRARY[at + 8 :])])


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            {INFO: "build_info = {'cuda_version': '10.1', 'cudnn_version': '7', 'is_cuda_build': True, 'cuda_compute_"
             "capabilities': ['sm_35', 'compute_70']}"},
            ("cuda", "10.1", "7", (35, 70), (70,)),
        ),
        (
            {INFO: "build_info = OrderedDict([('cuda_compute_capabilities', ['sm_75', 'compute_80']), ('cuda_version', "
             "'64_112'), ('cudnn_version', '64_8'), ('is_cuda_build', True)])"},
            ("cuda", "11.2", "8", (75, 80), (80,)),
        ),
        (
            {
                INFO: "is_cuda_build = True\ncuda_version_number = '10'\ncudnn_version_number = '7'",
                CONFIG: '#define TF_CUDA_VERSION "10.1"',
                "python/_pywrap_tensorflow_internal.so": LIBRARY,
            },
            ("cuda", "10.1", "7", (60, 75), (75,)),
        ),
        (
            {INFO: "is_cuda_build = True", CONFIG: '#define TF_CUDA_CAPABILITIES CudaVersion("7.0")'},
            ("cuda", None, None, (70,), (70,)),
        ),
        ({INFO: "is_cuda_build = False", CONFIG: HEADER}, ("cpu", None, None, (), ())),
        ({INFO: "is_rocm_build = True\nis_cuda_build = False"}, ("rocm", None, None, (), ())),
        ({"python/x.py": ""}, ("unknown", None, None, (), ())),
    ],
    ids=["2.3", "windows", "2.2", "header", "cpu", "rocm", "nothing"],
)  # fmt: skip
@pytest.mark.parametrize("folder", ["tensorflow", "tensorflow_core"])
def test_each_layout_of_wheel(tmp_path, folder, files, expected):
    for name, content in files.items():
        put(tmp_path / folder / name, content)
    actual = build.read(tmp_path / "tensorflow", "")
    assert (actual.kind, actual.cuda, actual.cudnn, actual.machine_code, actual.ptx) == expected


@pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="the table is for Linux x86-64")
def test_the_table_agrees_with_the_real_wheel():
    wheel = importlib.metadata.distribution("tensorflow")
    if wheel.version not in {version for row in releases.TABLE for version in row.wheels}:
        pytest.skip("this wheel is not among those that the table was read from")
    actual, row = build.read(wheel.locate_file("tensorflow"), wheel.version), releases.look_up(wheel.version)
    assert actual.source in ("build_info.py", "its binaries")
    assert f"libcudnn.so.{row.cudnn}" in actual.libraries
    assert dataclasses.replace(actual, source=row.source, libraries=()) == row
