"""Synthetic training pages, at the input sizes of the two networks."""

from collections.abc import Callable
from functools import partial

import numpy as np

from sigmodels.segmenter.runtime import PAGE_AREA_PX, SIDE_MULTIPLE_PX, THUMBNAIL_AREA_PX
from sigmodels.synthetic.pages import layouts
from sigmodels.synthetic.pages.sampling import Rng, choose_item
from sigmodels.synthetic.pages.scanning import ScannedPage, simulate_scan
from sigmodels.synthetic.pages.sheet import PageAssets, Sheet

Layout = Callable[[Sheet], None]
PAGE_LAYOUTS: list[tuple[Layout, float]] = [
    *[(layouts.draw_letter, 0.76)] * 8,
    *[(layouts.draw_form, 0.72)] * 3,
    (layouts.draw_form, 1.45),
    *[(layouts.draw_cheque, 2.15)] * 4,
    (layouts.draw_card, 0.72),
    (layouts.draw_card, 1.45),
    *[
        (partial(layouts.draw_crop, clean_probability=0.2, fill_range=(0.15, 0.65)), aspect)
        for aspect in (0.75, 1.4, 2.15)
    ],
    (layouts.draw_crop, 2.15),
]
"""Layouts with their aspect ratios, repeated in proportion to their sampling probability."""
CROP_ASPECT_RATIOS = 0.3, 0.6, 1, 1.4, 1.4, 1.4, 2.2, 2.2, 2.2, 3.2, 3.2, 3.2, 5
TILE_SHAPE = 192, 352


def _compute_shape(area: float, aspect: float) -> tuple[int, int]:
    height, width = np.rint(np.sqrt([area / aspect, area * aspect]) / SIDE_MULTIPLE_PX).astype(int)
    return SIDE_MULTIPLE_PX * int(height), SIDE_MULTIPLE_PX * int(width)


def _render_page(
    layout: Layout,
    shape: tuple[int, int],
    assets: PageAssets,
    rng: Rng,
    bitonal_probability: float = 0,
) -> ScannedPage:
    layout(sheet := Sheet(*shape, assets, rng))
    return simulate_scan(sheet, bitonal_probability)


def generate_page(assets: PageAssets, rng: Rng) -> ScannedPage:
    layout, aspect = choose_item(PAGE_LAYOUTS, rng)
    page = _render_page(layout, _compute_shape(PAGE_AREA_PX, aspect), assets, rng)
    for _ in range(rng.integers(1, 4) if rng.random() < 0.06 else 0):
        page = page.rotate_anticlockwise()
    return page


def to_thumbnail(page: ScannedPage) -> ScannedPage:
    return page.resize_to(*_compute_shape(THUMBNAIL_AREA_PX, page.pen.shape[1] / len(page.pen)))


def generate_thumbnails(count: int, assets: PageAssets, rng: Rng) -> list[ScannedPage]:
    """Generate `count` crops and small cards, all of one shape."""
    height, width = _compute_shape(THUMBNAIL_AREA_PX, choose_item(CROP_ASPECT_RATIOS, rng))
    choices = [layouts.draw_card if rng.random() < 0.1 else layouts.draw_crop for _ in range(count)]
    pages = [_render_page(layout, (2 * height, 2 * width), assets, rng, 0.15) for layout in choices]
    return [page.resize_to(height, width) for page in pages]


def generate_tile(assets: PageAssets, rng: Rng) -> ScannedPage:
    """Generate the centre of a signature field, at about the separator's input scale."""
    zoom = rng.uniform(1, 1.7)
    shape = round(TILE_SHAPE[0] * zoom), round(TILE_SHAPE[1] * zoom)
    layout = partial(
        layouts.draw_crop, clean_probability=0.1, stamp_probability=0.15, fill_range=(0.5, 1.3)
    )
    page = _render_page(layout, shape, assets, rng, 0.2)
    top, left = (
        int(rng.triangular(0, 0.5, 1) * (a - b)) for a, b in zip(shape, TILE_SHAPE, strict=True)
    )
    window = np.s_[top : top + TILE_SHAPE[0], left : left + TILE_SHAPE[1]]
    return ScannedPage(page.image[window], page.pen[window], page.printed[window], page.boxes[:0])
