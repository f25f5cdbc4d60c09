"""Detecting signatures among print, on pages unlike the segmenter's training pages."""

import tracemalloc

import cv2
import numpy as np
import pytest
from PIL import Image, ImageCms, ImageDraw, ImageFont

from benchmarks.conditions import CONDITIONS
from benchmarks.printed import (
    PRINT_CONDITIONS,
    extract_ink,
    paste_signature,
    render_letter,
    render_under_stamp,
)
from sigmodels.documents.detection import compute_iou
from sigmodels.documents.document import Document
from sigmodels.documents.finder import detect_signatures
from sigmodels.documents.reading import read_grey
from sigmodels.documents.regions import MAX_PAGES, Box
from sigmodels.documents.scan import Scan
from sigmodels.errors import BadInputError
from sigmodels.inference.starter import load_starter
from tests.support.pdf import build_pdf, build_stream
from tests.support.signatures import encode_image, make_sample, make_scan

MODEL = load_starter()
MATCH = "genuine", "match"


def encode_pages(*images, format="PNG", **options):
    page_options = {"save_all": True, "append_images": images[1:]} if images[1:] else {}
    return encode_image(images[0], format, **page_options, **options)


def verify_content(content, writer=1):
    references = [encode_image(make_scan(writer, number)) for number in range(1, 6)]
    return MODEL.verify_files(
        content if isinstance(content, bytes) else encode_image(content), references
    )


def get_outcome(content, writer=1):
    """Return the verdict and the decisive reason code."""
    result = verify_content(content, writer)
    return result.verdict, result.reason_codes[0]


def make_cheque(signature, payee=None):
    page = Image.new("RGB", (1700, 760), (228, 236, 244))
    draw, font = ImageDraw.Draw(page), ImageFont.load_default(30)
    for y in range(0, 760, 14):
        draw.line([(x, y + 9 * np.sin(x / 31)) for x in range(0, 1710, 10)], (204, 216, 232))
    draw.text((60, 30), "HARBOUR SAVINGS", "navy", ImageFont.load_default(52))
    for y, words in (250, "Pay to"), (360, "The sum of"):
        draw.text((60, y - 34), words, "black", font)
        draw.line((230, y, 1180, y), "black", 2)
    draw.rectangle((1260, 270, 1620, 360), outline="black", width=3)
    draw.line((1120, 590, 1620, 590), "black", 2)
    draw.text((1240, 596), "Account holder", "black", font)
    draw.text((300, 680), "204817 60220144 00912", "black", ImageFont.load_default(44))
    page = (
        page
        if payee is None
        else paste_signature(
            paste_signature(page, payee, 480, 215, 330, blue=True),
            make_scan(11),
            830,
            215,
            330,
            blue=True,
        )
    )
    return (
        page if signature is None else paste_signature(page, signature, 1370, 530, 420, blue=True)
    )


@pytest.mark.parametrize(
    ("kind", "writer", "expected_for_forgery"),
    [
        # Writer 1's forgery is inconclusive on clean paper too, and writer 4's is a mismatch.
        ("in a box", 1, ("review", "inconclusive")),
        ("over a caption", 1, ("review", "crossed_by_print")),
        ("under a coloured stamp", 1, ("review", "inconclusive")),
        ("in a box", 4, ("review", "crossed_by_print")),
        ("over a caption", 4, ("review", "crossed_by_print")),
        ("under a coloured stamp", 4, ("forged", "mismatch")),
    ],
)
def test_print_does_not_reverse_a_verdict(kind, writer, expected_for_forgery):
    rng = np.random.default_rng(writer)
    assert get_outcome(PRINT_CONDITIONS[kind](make_scan(writer, 7), rng), writer) == MATCH
    forgery = PRINT_CONDITIONS[kind](make_scan(writer, 1, "forged"), rng)
    assert get_outcome(forgery, writer) == expected_for_forgery


@pytest.mark.parametrize(
    ("questioned", "are_references_stamped", "expected"),
    [
        ((3, 1, "forged"), True, ("review", "inconclusive")),
        ((3, 2, "forged"), True, ("review", "crossed_by_print")),
        ((8, 1), True, ("review", "occluded")),
        ((3, 7), False, ("review", "inconclusive")),
    ],
)
def test_a_black_stamp_leads_to_review(questioned, are_references_stamped, expected):
    def add_stamp(scan):
        return render_under_stamp(scan, np.random.default_rng(0), (25, 25, 25))

    references = [make_scan(3, number) for number in range(1, 6)]
    if are_references_stamped:
        references = map(add_stamp, references)
    content = encode_image(add_stamp(make_scan(*questioned)))
    result = MODEL.verify_files(content, [encode_image(scan) for scan in references])
    assert (result.verdict, result.reason_codes[0]) == expected


def test_a_cheque_signature_is_distinguished_from_its_handwritten_payee():
    (detected,) = Document(
        "", encode_pages(make_cheque(make_scan(1, 7), make_scan(9)), format="JPEG")
    ).require_signatures()
    assert detected.box.left > 0.6 < detected.box.bottom
    assert get_outcome(make_cheque(make_scan(1, 7), make_scan(9))) == MATCH


@pytest.mark.parametrize(
    "make_page",
    [
        lambda: make_cheque(None),
        lambda: render_letter([]),
        lambda: Image.fromarray(
            cv2.rectangle(np.full((300, 700), 255, "B"), (20, 20), (680, 280), 0, 9)
        ),
    ],
    ids=["cheque", "letter", "box"],
)
def test_an_unsigned_page_has_no_signature(make_page):
    assert Document("a.png", make_page()).find_signatures() == []
    with pytest.raises(BadInputError, match=r"a\.png .*no signature found") as raised:
        Document("a.png", make_page()).require_signatures()
    assert "too few pixels" not in str(raised.value)


def test_a_box_is_in_page_fractions_whatever_region_was_searched():
    page, ink = render_letter([make_scan(1, 7)]), extract_ink(make_scan(1, 7))
    unit = page.width / 60
    half = np.array([1, len(ink) / ink.shape[1]]) * 7.5 * unit
    expected_box = np.r_[
        unit * np.array([16, 58]) - half, unit * np.array([16, 58]) + half
    ] / np.tile(page.size, 2)
    for box in None, Box(0.05, 0.55, 0.6, 0.85):
        assert (
            compute_iou(
                np.array(Document("", page, box=box).require_single_signature().box), expected_box
            )
            > 0.8
        )


def test_a_clean_crop_is_unchanged():
    is_unchanged = [
        np.array_equal(make_sample(writer).crop, make_scan(writer)) for writer in range(1, 31)
    ]
    assert sum(is_unchanged) >= 28


@pytest.mark.parametrize("format", ["PDF", "TIFF"])
def test_a_forged_last_page_decides_over_a_genuine_first_page(format):
    pages = (
        render_letter([make_scan(4, 7)]),
        render_letter([]),
        render_letter([make_scan(4, 1, "forged")]),
    )
    content = encode_pages(*pages, format=format, resolution=200)
    assert [sample.page for sample in Document("", content, page=1).require_signatures()] == [1]
    assert sorted(sample.page for sample in Document("", content).require_signatures()) == [1, 3]
    assert get_outcome(pages[0], 4) == MATCH
    result = verify_content(content, 4)
    assert (result.verdict, result.reason_codes) == ("forged", ("mismatch", "multiple_signatures"))
    assert "page 3" in result.reasons[-1]


def test_a_witness_is_ignored_and_only_other_writers_lead_to_review():
    assert get_outcome(render_letter([make_scan(1, 7), make_scan(6)])) == MATCH
    assert get_outcome(render_letter([make_scan(8), make_scan(6)])) == (
        "review",
        "no_similar_signature",
    )


@pytest.mark.parametrize("part", [np.s_[:, :-150], np.s_[:, 130:], np.s_[70:]], ids=range(3))
def test_a_signature_that_is_cut_off_goes_to_review(part):
    assert get_outcome(np.ascontiguousarray(make_scan(1, 7)[part])) == ("review", "cut_off")


def test_a_blot_over_a_genuine_signature_leads_to_review():
    scan = make_scan(1, 7).copy()
    cv2.circle(scan, (scan.shape[1] // 2, len(scan) // 2), 48, 20, -1)
    assert get_outcome(scan) == ("review", "inconclusive")


def convert_to_lab(image):
    profiles = ImageCms.createProfile("sRGB"), ImageCms.createProfile("LAB")
    return ImageCms.applyTransform(
        image.convert("RGB"), ImageCms.buildTransform(*profiles, "RGB", "LAB")
    )


def draw_on_black(colour):
    ink = np.pad(extract_ink(make_scan(1, 7)), 30)
    return Image.fromarray((ink[..., None] / ink.max() * colour).astype(np.uint8))


def encode_as_widget(image):
    """Return a PDF with no form dictionary, whose signature field has `image` as appearance."""
    width, height = image.size
    corner = 200 + width * 0.4, 200 + height * 0.4
    entries = f"/Width {width}/Height {height}/ColorSpace/DeviceGray/BitsPerComponent 8"
    return build_pdf(
        b"/Annots[4 0 R]",
        b"<</Type/Annot/Subtype/Widget/FT/Sig/T(s)/Rect[200 200 %d %d]/AP<</N 5 0 R>>>>" % corner,
        build_stream("/Subtype/Form/BBox[0 0 1 1]/Resources<</XObject<</I 6 0 R>>>>", b"/I Do"),
        build_stream(f"/Subtype/Image{entries}", image.tobytes()),
    )


def make_thumbnail(image):
    return image.resize((image.width // 4, image.height // 4))


FILE_VARIANTS = {
    "GIF": lambda image: encode_pages(image, format="GIF"),
    "AVIF": lambda image: encode_pages(image.convert("RGB"), format="AVIF", quality=90),
    "JPEG 2000": lambda image: encode_pages(image, format="JPEG2000"),
    "TIFF with a thumbnail": lambda image: encode_pages(
        image, make_thumbnail(image), format="TIFF"
    ),
    "TIFF after a thumbnail": lambda image: encode_pages(
        make_thumbnail(image), image, format="TIFF"
    ),
    "Lab": lambda image: encode_pages(convert_to_lab(image), format="TIFF"),
    "navy on black": lambda _: encode_pages(draw_on_black((0, 0, 110))),
    "dark grey on black": lambda _: encode_pages(draw_on_black((45, 45, 45))),
    "widget": encode_as_widget,
}


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_file_variants_are_verified(variant):
    content = FILE_VARIANTS[variant](Image.fromarray(make_scan(1, 7)))
    assert Document("", content).require_single_signature().page == 1
    assert get_outcome(content) == MATCH


@pytest.mark.parametrize("format", ["PDF", "TIFF"])
def test_too_many_pages_are_refused_but_one_can_be_selected(format):
    blank = Image.new("L", (400, 400), 255)
    content = encode_pages(
        *[blank] * MAX_PAGES, Image.fromarray(make_scan()), format=format, resolution=200
    )
    with pytest.raises(BadInputError, match=f"more than {MAX_PAGES} pages"):
        Document("long", content).require_signatures()
    assert (
        Document("long", content, page=MAX_PAGES + 1).require_single_signature().page
        == MAX_PAGES + 1
    )


def test_memory_does_not_grow_with_the_page_count():
    def measure_peak(pages):
        content = encode_pages(
            *[render_letter([]).convert("1")] * pages, format="TIFF", compression="group4"
        )
        tracemalloc.start()
        Document("", content).find_signatures()
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    assert measure_peak(10) < 1.3 * measure_peak(3)


def test_real_letters_and_blank_cheques(real_data):
    from benchmarks.documents import read_labelled_boxes

    letters = [(path, boxes[0]) for path, boxes in read_labelled_boxes("letters").items() if boxes][
        ::9
    ]
    top_samples = [(Document.from_path(path).find_signatures() or [None])[0] for path, _ in letters]
    hits = [
        item and compute_iou(np.array(item.box), np.array(box)) > 0.5
        for item, (_, box) in zip(top_samples, letters, strict=True)
    ]
    assert sum(map(bool, hits)) >= 0.85 * len(letters)
    assert not any(
        Document.from_path(path).find_signatures() for path in read_labelled_boxes("blank-cheques")
    )


def make_white_scan(writer, number):
    scan = make_scan(writer, number)
    return np.pad((scan * (255 / np.median(scan))).clip(0, 255), 10, constant_values=255).astype(
        "u1"
    )


@pytest.mark.parametrize("writer", [1, 2, 3])
@pytest.mark.parametrize("count", [2, 3, 4])
def test_adjacent_signatures_on_blank_paper_are_detected_separately(writer, count):
    row = [
        Image.fromarray(make_white_scan(writer, n)).resize((520, 200)) for n in range(1, count + 1)
    ]
    detected = Document("", encode_image(np.hstack(row))).find_signatures()
    centres = sorted((sample.box.left + sample.box.right) / 2 for sample in detected)
    assert [int(count * centre) for centre in centres] == list(range(count))


def test_the_only_handwriting_on_a_sheet_is_one_signature(real_data):
    files = sorted(real_data.glob("cedar/*/*.png"))[::11][:100]
    for condition in "A4 page", "photograph":
        changed = (
            CONDITIONS[condition](read_grey(file.read_bytes()), np.random.default_rng(number))
            for number, file in enumerate(files)
        )
        assert {len(Document("", sample).find_signatures()) for sample in changed} == {1}


def test_a_signature_high_on_a_cheque_shaped_slip_is_not_a_payee():
    slip = np.full((440, 1000), 255, np.uint8)
    slip[70:190, 100:800] = Image.fromarray(make_white_scan(2, 1)).resize((700, 120))
    slip[[60, 61, 200, 201, 340, 341]] = 150
    assert len(Document("", encode_image(slip)).find_signatures()) == 1


@pytest.mark.parametrize("name", ["original_29_1", "original_2_7", "original_55_22"])
@pytest.mark.parametrize("rotations", [1, 3])
def test_a_rotated_crop_is_unchanged(real_data, name, rotations):
    grey = np.rot90(read_grey((real_data / f"cedar/full_org/{name}.png").read_bytes()), rotations)
    (detected,) = detect_signatures(Scan(np.ascontiguousarray(grey)))
    assert np.array_equal(detected.crop, grey)


@pytest.mark.parametrize("writer", [1, 2, 3])
def test_a_column_of_signatures_is_not_a_rotated_crop(writer):
    column = [Image.fromarray(make_white_scan(writer, n)).resize((520, 240)) for n in range(1, 4)]
    assert len(Document("", encode_image(np.vstack(column))).find_signatures()) == 3


def test_the_payee_of_an_unsigned_cheque_is_not_a_signature():
    assert Document("", make_cheque(None, make_scan(9))).find_signatures() == []


@pytest.mark.parametrize("writer", [1, 2, 3, 4])
@pytest.mark.parametrize("margin", [0.35, 0.5])
def test_a_distant_frame_is_removed(writer, margin):
    scan = make_white_scan(writer, 7)
    sheet = np.pad(scan, round(margin * scan.shape[1]), constant_values=255)
    cv2.rectangle(sheet, (12, 12), (sheet.shape[1] - 12, len(sheet) - 12), 40, 2)
    (detected,) = Document("", encode_image(sheet)).find_signatures()
    assert detected.crop.shape[1] < 1.3 * scan.shape[1]


def test_real_frames_are_removed_and_two_word_names_are_not_split(real_data):
    for name in "original_25_6", "original_24_10":
        grey = read_grey((real_data / f"cedar/full_org/{name}.png").read_bytes())
        (detected,) = Document("", CONDITIONS["box"](grey, None)).find_signatures()
        assert detected.crop.shape[1] < grey.shape[1]
    assert {
        len(Document.from_path(item).find_signatures())
        for item in real_data.glob("bengali/46/*-G-*")
    } == {1}


@pytest.mark.parametrize("words", ["By", "Sign", "Name:"])
@pytest.mark.parametrize("size", [26, 40])
def test_a_short_caption_is_removed(words, size):
    page = Image.fromarray(np.pad(scan := make_white_scan(1, 7), 130, constant_values=255))
    ImageDraw.Draw(page).text((70, page.height - 100), words, 0, ImageFont.load_default(size))
    assert (
        Document("", page).require_single_signature().box.bottom < (140 + len(scan)) / page.height
    )
    assert get_outcome(page) == MATCH


def test_a_signature_that_loses_much_ink_to_a_stamp_is_occluded():
    page = Image.fromarray(np.pad(make_white_scan(1, 7), 130, constant_values=255))
    draw, centre = ImageDraw.Draw(page), (0.6 * page.width, 0.52 * page.height)
    for radius in 125, 170:
        draw.circle(centre, radius, outline=20, width=5)
    draw.multiline_text(centre, "NORTHERN\nHARBOURS\nCOMPANY", 20, ImageFont.load_default(42), "mm")
    assert get_outcome(page) == ("review", "occluded")


@pytest.mark.parametrize(
    ("writer", "expected"), [(1, MATCH), (2, ("review", "inconclusive")), (4, MATCH), (5, MATCH)]
)
def test_a_line_that_hides_an_underline_does_not_make_a_signature_forged(writer, expected):
    file = CONDITIONS["signing line"](make_scan(writer, 7), np.random.default_rng(0))
    assert get_outcome(file, writer) == expected
