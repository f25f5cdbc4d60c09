"""`infra/service.txt` lists every package that the service's image needs."""

import subprocess
import sys
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, packages_distributions, requires
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

REQUIREMENTS = Path(__file__).parents[2] / "infra/service.txt"
IMPORT_SCRIPT = """
import sys
sys.modules.update(dict.fromkeys(sys.argv[1:]))
import inkproof.cli, inkproof.service.routes, inkproof.service.server, inkproof.api.erasure
import sigmodels.registry.champion_history, sigmodels.signers.decisions, inkproof, tempfile
with tempfile.TemporaryDirectory() as workspace:
    inkproof.Client(workspace).list_signers()
"""


def resolve_distributions(requirements):
    resolved = {"inkproof"}
    pending = list(map(Requirement, requirements))
    while pending:
        requirement = pending.pop()
        name = canonicalize_name(requirement.name)
        applies = not requirement.marker or requirement.marker.evaluate({"extra": ""})
        if applies and name not in resolved:
            resolved.add(name)
            with suppress(PackageNotFoundError):
                pending += map(Requirement, requires(name) or ())
    return resolved


def import_service(requirements):
    """Import the service in a process that can import only `requirements` and what they need."""
    available = resolve_distributions(requirements)
    blocked_modules = [
        module
        for module, distributions in packages_distributions().items()
        if available.isdisjoint(map(canonicalize_name, distributions))
        and module not in sys.stdlib_module_names
    ]
    command = [sys.executable, "-c", IMPORT_SCRIPT, *blocked_modules]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_service_imports_nothing_that_its_image_lacks():
    _, *requirements = REQUIREMENTS.read_text().splitlines()
    result = import_service(requirements)
    assert result.returncode == 0, result.stderr
    requirements.remove("pandas")
    assert "pandas" in import_service(requirements).stderr
