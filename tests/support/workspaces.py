"""Running commands in a workspace, and inspecting its files."""

from tests.support.forking import run_inkproof


def run_in_workspace(workspace, *arguments, status=0):
    """Run the command and return its JSON output."""
    return run_inkproof(*arguments, "--workspace", workspace.root, "--json", status=status).json


def list_stored_images(workspace):
    return {path.stem for path in (workspace.artifacts / "inkproof/images").rglob("*.png")}


def find_files_containing(workspace, text):
    """Return the relative paths of the files, databases included, whose bytes contain `text`."""
    return [
        path.relative_to(workspace.root).as_posix()
        for path in sorted(workspace.root.rglob("*"))
        if path.is_file() and text.encode() in path.read_bytes()
    ]
