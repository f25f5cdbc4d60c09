"""Running a command from a built image with runc, under the restrictions of a hardened pod."""

import json
import os
import subprocess
from functools import cache
from uuid import uuid4

IMAGES = "inkproof", "inkproof-service"
ENABLED = "INKPROOF_TEST_IMAGES" in os.environ
_containers = []


def _run_buildah(*arguments):
    return subprocess.check_output(["buildah", *arguments], text=True).strip()


@cache
def _mount_image(image):
    _containers.append(container := _run_buildah("from", "--pull-never", f"localhost/{image}"))
    metadata = json.loads(_run_buildah("inspect", "--type=image", f"localhost/{image}"))
    return _run_buildah("mount", container), metadata["OCIv1"]["config"]


def remove_containers():
    for container in _containers:
        _run_buildah("rm", container)
    _containers.clear()
    _mount_image.cache_clear()


def build_runc_command(image, name, bundle, command, environment, mounts, isolate_network=False):
    """`mounts` maps paths in the container to host directories. The image sets the user."""
    root, config = _mount_image(image)
    uid, gid = map(int, config["User"].split(":"))
    for directory in mounts.values():
        os.chown(directory, uid, gid)
    variables = dict(variable.split("=", 1) for variable in config["Env"]) | environment
    system_mounts = [
        ("/proc", "proc", []),
        ("/dev", "tmpfs", ["mode=755"]),
        ("/dev/shm", "tmpfs", ["mode=1777"]),
        ("/sys", "sysfs", ["ro"]),
    ]
    namespaces = ["pid", "ipc", "uts", "mount"]
    if isolate_network:
        namespaces.append("network")
    specification = {
        "ociVersion": "1.0.2",
        "hostname": name[:63],
        "root": {"path": root, "readonly": True},
        "process": {
            "args": command,
            "env": [f"{key}={value}" for key, value in variables.items()],
            "cwd": config.get("WorkingDir") or "/",
            "user": {"uid": uid, "gid": gid},
            "noNewPrivileges": True,
            "capabilities": {},
        },
        "mounts": [
            *(
                {"destination": path, "type": kind, "source": kind, "options": options}
                for path, kind, options in system_mounts
            ),
            *(
                {"destination": path, "type": "bind", "source": str(source), "options": ["rbind"]}
                for path, source in mounts.items()
            ),
        ],
        "linux": {"namespaces": [{"type": namespace} for namespace in namespaces]},
    }
    bundle.mkdir(parents=True, exist_ok=True)
    (bundle / "config.json").write_text(json.dumps(specification))
    return [
        "runc",
        "--root",
        str(bundle / "state"),
        "run",
        "--bundle",
        str(bundle),
        f"inkproof-{uuid4().hex}",
    ]
