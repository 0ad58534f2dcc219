"""Print where this interpreter finds packages, and the values that requirement markers test."""

import json
import os
import platform
import sys

if __name__ == "__main__":
    markers = {
        "os_name": os.name,
        "sys_platform": sys.platform,
        "platform_machine": platform.machine(),
        "platform_system": platform.system(),
        "python_version": ".".join(map(str, sys.version_info[:2])),
        "python_full_version": ".".join(map(str, sys.version_info[:3])),
    }
    sys.stdout.write("\ntfload:" + json.dumps({"prefix": sys.prefix, "paths": sys.path, "markers": markers}) + "\n")
