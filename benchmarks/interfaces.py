"""The latency of common operations through the command, the Python API, the service and the app.

The signatures are of Bengali writers 51 to 100. A large input has one on an A4 page at 300 dpi.
"""

import os
import shutil
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import requests
from playwright.sync_api import Page, sync_playwright

import inkproof
from benchmarks.commands import measure_seconds, run_command, start_server
from benchmarks.printed import render_letter
from benchmarks.tables import print_header, print_row
from sigmodels.documents.reading import read_grey

ROUNDS, A4 = 5, (2480, 3508)
Operation = Callable[["Case"], object]


@dataclass(frozen=True)
class Case:
    signer: str
    """An enrolled signer."""
    new_signer: str
    references: list[Path]
    questioned: Path

    def list_uploads(self, questioned: str | None, references: bool) -> list[tuple[str, bytes]]:
        files = [(questioned, self.questioned)] if questioned else []
        if references:
            files += [("reference", path) for path in self.references]
        return [(field, file.read_bytes()) for field, file in files]


def create_case(number: int, large: bool, directory: Path) -> Case:
    """Create a new signer and a new file, so that no request is a retry."""
    writer_directory = Path(os.environ["INKPROOF_TEST_DATA"], "bengali", str(51 + number % 50))
    *references, questioned = sorted(writer_directory.glob("*-G-*"))[:6]
    inkproof.enrol(signer := f"known {number}", references[1:], confirm=True)
    inkproof.verify(references[0], signer=signer)  # The first call builds the template.
    if large:
        page = render_letter([read_grey(questioned.read_bytes())], A4)
        page.save(questioned := directory / f"{number}.jpg", quality=90)
    return Case(signer, f"new {number}", references, questioned)


def list_command_operations() -> dict[str, Operation]:
    return {
        "Find": lambda case: run_command("find", case.questioned),
        "Verify against 5 files": lambda case: run_command(
            "verify", case.questioned, *(f"--reference={file}" for file in case.references)
        ),
        "Verify a signer": lambda case: run_command(
            "verify", case.questioned, "--signer", case.signer
        ),
        "Enrol 5 files": lambda case: run_command(
            "signers", "enrol", case.new_signer, *case.references[1:], case.questioned, "--confirm"
        ),
    }


def list_python_operations() -> dict[str, Operation]:
    return {
        "Find": lambda case: inkproof.find(case.questioned),
        "Verify against 5 files": lambda case: inkproof.verify(case.questioned, case.references),
        "Verify a signer": lambda case: inkproof.verify(case.questioned, signer=case.signer),
        "Enrol 5 files": lambda case: inkproof.enrol(
            case.new_signer, [*case.references[1:], case.questioned], confirm=True
        ),
    }


def list_service_operations(url: str) -> dict[str, Operation]:
    def post_form(path: str, files: list[tuple[str, bytes]], **fields: str) -> None:
        requests.post(f"{url}/v1/{path}", fields, files=files).raise_for_status()

    return {
        "Find": lambda case: post_form("find", case.list_uploads("document", False)),
        "Verify against 5 files": lambda case: post_form(
            "verify", case.list_uploads("questioned", True)
        ),
        "Verify a signer": lambda case: post_form(
            "verify", case.list_uploads("questioned", False), signer=case.signer
        ),
        "Enrol 5 files": lambda case: post_form(
            "signers",
            case.list_uploads("reference", True)[:-1],
            signer=case.new_signer,
            confirm="true",
        ),
    }


def measure_app_latency(page: Page, url: str, case: Case) -> float:
    """Return the seconds from clicking Verify to the last image of the explanation."""
    page.goto(url)
    page.get_by_role("combobox").fill(case.signer)
    page.get_by_role("option", name=case.signer, exact=True).click()
    page.wait_for_timeout(500)
    page.locator("input[type=file]").set_input_files(case.questioned)
    (button := page.get_by_role("button", name="Verify", exact=True)).click(trial=True)
    page.wait_for_timeout(500)

    def click_verify() -> None:
        button.click()
        page.get_by_text("Skilled forgeries accepted").wait_for()

    return measure_seconds(click_verify)


def main() -> None:
    with ExitStack() as stack:
        os.environ["INKPROOF_HOME"] = temporary_directory = stack.enter_context(
            TemporaryDirectory()
        )
        numbers = count()

        def create_cases(large: bool) -> list[Case]:
            candidates = (
                create_case(number, large, Path(temporary_directory)) for number in numbers
            )
            return [
                *islice(
                    (case for case in candidates if inkproof.find(case.questioned).signatures),
                    ROUNDS,
                )
            ]

        (service, _), (app, _) = map(
            stack.enter_context, [start_server("serve"), start_server("app", "--no-browser")]
        )
        chromium = stack.enter_context(sync_playwright()).chromium
        page = chromium.launch(executable_path=shutil.which("chromium")).new_page()
        interfaces = (
            list_command_operations(),
            list_python_operations(),
            list_service_operations(service),
        )
        print_header("Median, ms", "Input", "Command", "Python", "Service", "App")
        for operation in interfaces[0]:
            for large in False, True:
                times = [
                    median(
                        measure_seconds(interface[operation], case) for case in create_cases(large)
                    )
                    for interface in interfaces
                ]
                if operation == "Verify a signer":
                    times.append(
                        median(measure_app_latency(page, app, case) for case in create_cases(large))
                    )
                cells = [f"{1000 * seconds:,.0f}" for seconds in times]
                print_row(
                    operation, "A4 page" if large else "Crop", *cells, *[""] * (4 - len(cells))
                )


if __name__ == "__main__":
    main()
