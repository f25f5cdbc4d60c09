import subprocess

from tests.cluster.conftest import ROOT


def test_the_github_workflows_pass_actionlint(tools):
    workflows = sorted((ROOT / ".github/workflows").iterdir())
    result = subprocess.run([tools / "bin/actionlint", *workflows], capture_output=True, text=True)
    assert (len(workflows), result.returncode) == (3, 0), result.stdout
