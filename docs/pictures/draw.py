"""Render `examples/` and the manual's synthetic images: `python -m docs.pictures.draw`."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image, ImageDraw, ImageFont
from playwright.sync_api import sync_playwright

import inkproof
from benchmarks.commands import start_server
from sigmodels.synthetic.writers import render_signature
from sigmodels.types import Label

EXAMPLE_WRITER, SHEET_WRITERS = 2, (2, 4, 7)
COLUMNS: list[tuple[Label, int]] = [("genuine", 1), ("genuine", 2), ("forged", 1)]
WIDTH, HEIGHT, HEADER = 320, 125, 34


def write_examples() -> None:
    files: dict[str, tuple[Label, int]] = {f"reference-{n}": ("genuine", n) for n in range(1, 6)}
    files |= {"genuine": ("genuine", 6), "forged": ("forged", 1)}
    for name, (label, number) in files.items():
        scan = Image.fromarray(render_signature(EXAMPLE_WRITER, label, number))
        scan.save(f"examples/{name}.png", optimize=True)


def write_explanation() -> None:
    questioned, *references = sorted(Path("examples").glob("[fr]*.png"))
    explanation = inkproof.verify(questioned, references, explain=True, model="starter").explanation
    Path("docs/pictures/explanation.png").write_bytes(explanation or b"")


def write_writer_sheet() -> None:
    page = Image.new("L", (WIDTH * len(COLUMNS), HEADER + HEIGHT * len(SHEET_WRITERS)), 255)
    for column, (label, number) in enumerate(COLUMNS):
        centre, font = (column + 0.5) * WIDTH, ImageFont.load_default(17)
        ImageDraw.Draw(page).text((centre, 8), label.capitalize(), 60, font, "mt")
        for row, writer in enumerate(SHEET_WRITERS):
            scan = Image.fromarray(render_signature(writer, label, number))
            scan.thumbnail((WIDTH - 8, HEIGHT - 8))
            page.paste(scan, (round(centre - scan.width / 2), HEADER + row * HEIGHT))
    page.save("docs/pictures/writers.png", optimize=True)


def write_app_screenshot() -> None:
    with (
        TemporaryDirectory() as workspace,
        start_server("app", "--no-browser", "--workspace", workspace) as (url, _),
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 840})
        page.goto(url)
        page.get_by_text("A forger's").click()
        page.wait_for_timeout(1000)
        page.get_by_role("button", name="Verify", exact=True).click()
        page.get_by_text("Forged", exact=True).first.wait_for()
        page.wait_for_timeout(2000)
        page.screenshot(path="docs/pictures/app.png")


if __name__ == "__main__":
    write_examples()
    write_explanation()
    write_writer_sheet()
    write_app_screenshot()
