import functools
import http.server
import io
import shutil
import struct
import tarfile
import threading
import zipfile
import zlib

import numpy as np
import pytest
from PIL import Image

from sigmodels.data.ingestion import ingest_sources
from sigmodels.data.sources import DOWNLOADS, Download, open_source, resolve_sources
from sigmodels.data.validation import select_usable_samples
from sigmodels.documents.reading import compute_pixel_hash, read_grey
from sigmodels.errors import BadInputError, InkproofError
from sigmodels.files import compute_sha256
from sigmodels.storage.blobs import BlobStore
from sigmodels.storage.data_import import import_signatures
from tests.support.signatures import encode_image, make_scan

FILES = {
    f"{name}/{label}/{number}.png": encode_image(make_scan(writer, number, label))
    for writer, name in enumerate(["ana", "zoë"])
    for label in ("genuine", "forged")
    for number in (1, 2)
}


def read_sources(*locations):
    sources = [open_source(location) for location in resolve_sources(map(str, locations))]
    return select_usable_samples(
        ingest_sources(sources, lambda content, region: compute_pixel_hash(read_grey(content)))
    )


def write_files(directory, files=FILES):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)
    return directory


def build_rar(files):
    """Return an uncompressed RAR 4 archive."""

    def build_block(kind, flags, body=b""):
        header = struct.pack("<BHH", kind, flags, 7 + len(body)) + body
        return struct.pack("<H", zlib.crc32(header) & 0xFFFF) + header

    archive = b"Rar!\x1a\x07\x00" + build_block(0x73, 0, bytes(6))
    for name, data in files.items():
        fields = len(data), len(data), 3, zlib.crc32(data), 0, 20, 0x30, len(name), 0o100644
        archive += (
            build_block(0x74, 0x8000, struct.pack("<IIBIIBBHI", *fields) + name.encode()) + data
        )
    return archive + build_block(0x7B, 0x4000)


@pytest.mark.parametrize("format", ["zip", "tar", "gztar", "xztar"])
def test_an_archive_gives_what_its_directory_gives(tmp_path, format):
    directory = write_files(tmp_path / "bank")
    archive = shutil.make_archive(tmp_path / "packed" / "bank", format, directory)
    assert read_sources(archive)[0] == read_sources(directory)[0]
    assert len(read_sources(archive)[0].samples) == len(FILES)


def test_the_word_cedar_downloads_a_rar_once_and_checks_it(tmp_path, monkeypatch):
    content = build_rar(
        {f"signatures/full_org/original_1_{n}.png": encode_image(make_scan(1, n)) for n in (1, 2)}
    )
    write_files(tmp_path, {"signatures.rar": content})
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/signatures.rar"
        monkeypatch.setitem(
            DOWNLOADS, "cedar", Download("cedar.rar", url, compute_sha256("another"))
        )
        with pytest.raises(InkproofError, match="checksum"):
            read_sources("cedar")
        monkeypatch.setitem(DOWNLOADS, "cedar", Download("cedar.rar", url, compute_sha256(content)))
        first = read_sources("cedar")
        server.shutdown()
    assert first[1].total.genuine == 2
    assert read_sources("cedar") == first


@pytest.mark.parametrize("name", ["../escape.png", "/escape.png", "a\\..\\..\\escape.png"])
def test_an_archive_that_points_outside_itself_is_refused(tmp_path, name):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(name, encode_image(make_scan()))
    with pytest.raises(BadInputError, match=r"a\.zip.*points outside"):
        read_sources(tmp_path / "a.zip")


def test_a_link_in_an_archive_is_not_followed(tmp_path):
    write_files(tmp_path, {"private.png": encode_image(make_scan(5))})
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        link, file = tarfile.TarInfo("ana/1.png"), tarfile.TarInfo("ana/2.png")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path / "private.png")
        file.size = len(content := encode_image(make_scan()))
        archive.addfile(link)
        archive.addfile(file, io.BytesIO(content))
    assert read_sources(tmp_path / "a.tar")[0].list_image_hashes() == (
        compute_pixel_hash(make_scan()),
    )


def test_an_archive_that_expands_too_far_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for number in range(3):
            archive.writestr(f"ana/{number}.png", bytes(90_000_000))
    with pytest.raises(BadInputError, match="expands to more than"):
        read_sources(tmp_path / "a.zip")


def test_a_truncated_archive_is_refused(tmp_path):
    archive = tmp_path / "a.tar.gz"
    shutil.make_archive(tmp_path / "a", "gztar", write_files(tmp_path / "bank"))
    archive.write_bytes(archive.read_bytes()[:50_000])
    with pytest.raises(BadInputError, match=r"a\.tar\.gz cannot be read"):
        read_sources(archive)


def test_one_name_in_two_data_sets_is_two_writers(tmp_path):
    first = write_files(tmp_path / "north" / "scans", {"1/a.png": encode_image(make_scan(1))})
    second = write_files(tmp_path / "south" / "scans", {"1/a.png": encode_image(make_scan(2))})
    assert set(read_sources(first, second)[0].group_by_writer()) == {
        "north/scans/1",
        "south/scans/1",
    }


def test_a_copied_directory_adds_duplicates_and_no_writers(tmp_path):
    _, result = read_sources(write_files(tmp_path / "bank"), write_files(tmp_path / "backup"))
    assert (result.total.writers, len(result.repeats)) == (2, len(FILES))


def test_a_symlink_cycle_is_not_followed(tmp_path):
    directory = write_files(tmp_path / "bank")
    (directory / "ana" / "loop").symlink_to(directory)
    assert read_sources(directory)[1].repeats == ()


@pytest.mark.parametrize(
    "text",
    [
        "path,writer,label\nana/genuine/1.png,007,genuine\nana/forged/1.png,007,forged\n",
        "\ufeffExport\r\n\r\nLabel; Writer ;Path;Note\r\nGenuine;007;ana\\genuine\\1.png;a,b\r\n"
        ';;;\r\nFORGERY;"007";ana/forged/1.png\r\n',
    ],
)
def test_a_csv_is_read_as_spreadsheets_save_it(tmp_path, text):
    write_files(tmp_path, {**FILES, "list.csv": text.encode()})
    samples, _ = read_sources(tmp_path / "list.csv")
    assert [(item.writer, item.label) for item in samples.samples] == [
        ("list/007", "forged"),
        ("list/007", "genuine"),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"path,writer,label\na.png,ana,1\n", "line 2: the label is '1'"),
        (b"path,writer,label\na.png,,genuine\n", "line 2: the writer is missing"),
        (b"path,writer,label\na.png,Lee, Ana,genuine\n", "line 2: there are more cells"),
        (b"file,writer,label\n", "needs a header"),
        (b"PK\x03\x04 torn", "cannot be read as a workbook"),
    ],
)
def test_an_ambiguous_csv_is_refused_with_its_line(tmp_path, content, message):
    write_files(tmp_path, {"list.csv": content})
    with pytest.raises(BadInputError, match=message):
        read_sources(tmp_path / "list.csv")


def test_a_writer_listed_in_train_csv_and_test_csv_is_one_writer(tmp_path):
    for number, name in enumerate(["train.csv", "test.csv"], 1):
        write_files(
            tmp_path,
            {**FILES, name: f"path,writer,label\nana/genuine/{number}.png,a,genuine".encode()},
        )
    assert read_sources(tmp_path / "train.csv", tmp_path / "test.csv")[1].total.writers == 1


def test_bengali_has_its_documented_duplicates(real_data):
    _, result = read_sources(real_data / "bengali")
    assert (result.total.writers, result.total.genuine + result.total.forged) == (100, 4396)
    assert len(result.repeats) == 1004


def test_the_kaggle_test_directory_duplicates_training_images(real_data, tmp_path):
    (tmp_path / "train").symlink_to(real_data / "dutch" / "train")
    (tmp_path / "test").mkdir()
    for directory in (tmp_path / "train").iterdir():
        if directory.name >= "049":
            (tmp_path / "test" / directory.name).symlink_to(directory)
    _, result = read_sources(tmp_path)
    assert (result.total.writers, len(result.repeats)) == (64, 500)


def test_the_page_and_box_columns_select_the_signature(tmp_path):
    crops = [np.array(Image.fromarray(make_scan(item)).resize((500, 200))) for item in (1, 2, 3, 4)]
    first, second = (Image.fromarray(np.vstack(pair)) for pair in (crops[:2], crops[2:]))
    first.save(tmp_path / "cards.tif", save_all=True, append_images=[second])
    locations = [f"{page};0 {top} 1 {top + 0.5}" for page in (1, 2) for top in (0, 0.5)]
    rows = [f"cards.tif;{writer};genuine;{location}" for writer, location in enumerate(locations)]
    (listing := tmp_path / "list.csv").write_text("\n".join(["path;writer;label;Page;Box", *rows]))
    manifest = import_signatures(
        [open_source(str(listing))], BlobStore(str(tmp_path / "store")), ""
    )
    assert [item.image for item in manifest.entries] == [compute_pixel_hash(item) for item in crops]
    assert manifest.entries[3].path.endswith("cards.tif (page 2, box 0,0.5,1,1)")


@pytest.mark.parametrize(
    ("columns", "cells", "message"),
    [
        ("box", "1 2", "line 2: The box"),
        ("page", "x", "line 2: The page"),
        ("box,box", ",", "two col"),
    ],
)
def test_an_invalid_page_or_box_cell_is_refused(tmp_path, columns, cells, message):
    (listing := tmp_path / "list.csv").write_text(
        f"path,writer,label,{columns}\na,1,genuine,{cells}"
    )
    with pytest.raises(BadInputError, match=message):
        open_source(str(listing))
