"""Print the GPUs that NVIDIA's management library lists. A sick driver can hang or crash whoever asks it."""

import ctypes
import json
import sys

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401


def ask(nvml):
    # type: (Any) -> dict[str, Any]
    def text(function, *arguments):
        # type: (Any, Any) -> str
        buffer = ctypes.create_string_buffer(128)
        function(*(arguments + (buffer, 128)))  # noqa: RUF005
        return buffer.value.decode("ascii", "replace")

    status = nvml.nvmlInit_v2()
    if status:
        nvml.nvmlErrorString.restype = ctypes.c_char_p
        return {"fault": "NVML did not start: " + nvml.nvmlErrorString(status).decode("ascii", "replace")}
    count, rows = ctypes.c_uint(), []
    nvml.nvmlDeviceGetCount_v2(ctypes.pointer(count))
    for index in range(count.value):
        handle, major, minor = ctypes.c_void_p(), ctypes.c_int(), ctypes.c_int()
        if nvml.nvmlDeviceGetHandleByIndex_v2(index, ctypes.pointer(handle)):
            continue
        # Drivers before 384 lack this function.
        capability = getattr(nvml, "nvmlDeviceGetCudaComputeCapability", None)
        known = capability and not capability(handle, ctypes.pointer(major), ctypes.pointer(minor))
        row = [text(nvml.nvmlDeviceGetUUID, handle), text(nvml.nvmlSystemGetDriverVersion)]
        row += [text(nvml.nvmlDeviceGetName, handle), str(major.value) + "." + str(minor.value) if known else ""]
        rows.append(row)
    nvml.nvmlShutdown()
    return {"rows": rows}


if __name__ == "__main__":
    library = ctypes.CDLL("nvml.dll" if sys.platform == "win32" else "libnvidia-ml.so.1")
    sys.stdout.write("\ntfload:" + json.dumps(ask(library)) + "\n")
