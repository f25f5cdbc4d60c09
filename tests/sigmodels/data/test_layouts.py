import pytest

from sigmodels.data.layouts import attribute_by_pattern, attribute_files
from sigmodels.errors import BadInputError

ROOT = ("/", "home", "forged", "data")
SIGCOMP_TRAINING = "Offline Genuine/001_01.PNG", "Offline Forgeries/0119001_01.png"


def read_layout(*names, root=ROOT, pattern=None):
    result = attribute_by_pattern(pattern, root, names) if pattern else attribute_files(root, names)
    return [(value.dataset[-1], value.name, value.label) for value in result.values()]


def make_labelled_pair(writer, dataset="data"):
    return [(dataset, writer, "genuine"), (dataset, writer, "forged")]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("full_org/original_7_12.png", ("data", "7", "genuine")),
        ("deep/CEDAR/Full_Forg/Forgeries_7_12.PNG", ("cedar", "7", "forged")),
        ("CEDAR/7/forgeries_7_1.png", ("cedar", "7", "forged")),
        ("train/049/01_049.png", ("data", "049", "genuine")),
        ("sign_data/Test/049_FORG/01_0114049.PNG", ("sign_data", "049", "forged")),
        ("BHSig260/Bengali/001/B-S-1-G-01.tif", ("bengali", "1", "genuine")),
        ("12/H-S-012-F-30.TIF", ("hindi", "12", "forged")),
        ("Dutch/Reference(646)/013/13_013.png", ("dutch", "013", "genuine")),
        ("Dutch/Questioned(1287)/013/01_013.png", ("dutch", "013", "genuine")),
        ("Dutch/Questioned(1287)/013/01_0113013.png", ("dutch", "013", "forged")),
        ("Chinese/Ref(115)/011/01_011.PNG", ("chinese", "011", "genuine")),
        ("renamed/013/01_0113013.png", ("renamed", "013", "forged")),
        ("Offline Genuine/001_01.png", ("data", "001", "genuine")),
        ("Offline Forgeries/0119001_01.png", ("data", "001", "forged")),
        ("genuine/original_w1_2_3.jpg", ("data", "w1_2", "genuine")),
        ("Hansig/forged/forgery_w1_2_3.jpg", ("hansig", "w1_2", "forged")),
        ("w001_n002/forged/forgery_w1_2_3.jpg", ("data", "w1_2", "forged")),
        ("a/b/Ana/Genuine/1.jpeg", ("b", "ana", "genuine")),
        ("ana/forged/1.heic", ("data", "ana", "forged")),
        ("ana/forged/skilled/1.png", ("data", "ana", "forged")),
        ("ana/forgery/1.webp", ("data", "ana", "forged")),
        ("ana/Forgeries/1.bmp", ("data", "ana", "forged")),
        ("ana/1.png", ("data", "ana", "genuine")),
        ("ana/forged_1.png", ("data", "ana", "forged")),
        ("forget/forget_1.png", ("data", "forget", "genuine")),
    ],
)
def test_a_file_is_attributed_by_its_layout(name, expected):
    assert read_layout(name) == [expected]


@pytest.mark.parametrize("kind", ["Skilled", "Simple", "Opposite Hand"])
def test_each_kind_of_utsig_forgery_belongs_to_its_writer(kind):
    names = "UTSig/Genuine/1/2.tif", f"UTSig/Forgery/{kind}/1/1.tif"
    assert read_layout(*names) == make_labelled_pair("1", "utsig")


def test_the_directories_of_sigcomp_can_be_separate_sources():
    references = read_layout("013/13_013.png", root=(*ROOT, "Reference(646)"))
    questioned = read_layout("013/01_0113013.png", root=(*ROOT, "Questioned(1287)"))
    assert references + questioned == make_labelled_pair("013")


@pytest.mark.parametrize("pattern", ["{writer}_*", "*{writer:3}_*"])
def test_a_pattern_does_not_hide_sigcomp_forgeries(pattern):
    assert read_layout(*SIGCOMP_TRAINING, pattern=pattern) == make_labelled_pair("001")


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("{writer}_{label}_*", ["7_G_1.png", "7_F_1.png"]),
        ("{signer}-{writer}", ["07-7.png", "8-7.png"]),
        ("{writer}_*", ["genuine/7_1.png", "forged/simple/7_1.png"]),
        ("{writer}_*", ["7/7_1.png", "7_forg/7_1.png"]),
        ("{writer}_*", ["7_1.png", "7_forged.png"]),
        ("b-s-{writer}-*", ["B-S-7-G-01.tif", "B-S-7-F-01.tif"]),
    ],
)
def test_a_pattern_takes_the_label_from_its_fields_or_the_path(pattern, names):
    assert read_layout(*names, pattern=pattern) == make_labelled_pair("7")


@pytest.mark.parametrize(
    ("names", "pattern", "part"),
    [
        (["Questioned(9)/013/scan.png"], None, r"questioned\(9\)"),
        (["Questioned/013/01_0113014.png", "Questioned/013/01_0113013.png"], None, "questioned"),
        (["real_sigs/ana/1.png", "forged_sigs/ana/1.png"], None, "forged_sigs"),
        (["genuine/ana/1.png", "random/ana/1.png"], None, "random"),
        (["ana/1.png", "ana/fake_2.png"], None, "fake_2"),
        (["genuine/7_1.png", "traced/7_1.png"], "{writer}_*", "traced"),
        (["forgeries 2019/7_1.png"], "{writer}_*", "forgeries 2019"),
    ],
)
def test_a_file_whose_label_is_open_is_refused(names, pattern, part):
    if len({name.partition("/")[0] for name in names}) == 1:
        names = [*names, "other/bo/1.png"]
    with pytest.raises(BadInputError, match=f"has no label, and '{part}' in its path"):
        read_layout(*names, pattern=pattern)


def test_a_title_that_mentions_forgery_is_not_a_label():
    names = "049/1.png", "049_forg/1.png"
    assert read_layout(*names, root=(*ROOT, "forgery-set")) == make_labelled_pair(
        "049", "forgery-set"
    )


def test_stray_files_are_ignored():
    strays = ["Readme.txt", "ana/Thumbs.db", "ana/._1.png", "__MACOSX/ana/1.png", "logo.png"]
    assert read_layout("ana/1.png", *strays) == [("data", "ana", "genuine")]


def test_label_directories_may_contain_the_writers():
    assert read_layout("genuine/ana/1.png", "forged/ana/1.png") == make_labelled_pair("ana")


def test_directories_below_a_label_belong_to_the_writer_above_it():
    names = "ana/genuine/2019/1.png", "bo/forged/2019/1.png"
    assert read_layout(*names) == [("data", "ana", "genuine"), ("data", "bo", "forged")]


def test_a_writer_directory_can_be_the_source():
    assert read_layout("1.png", "forged/2.png", root=(*ROOT, "ana")) == make_labelled_pair("ana")


def test_names_are_unicode_normalised():
    assert len(set(read_layout("Zoe\u0308/1.png", "Zo\u00eb/2.png"))) == 1


@pytest.mark.parametrize("name", ["ana/1.png", "ana/genuine/1.png"])
def test_an_unknown_directory_inside_a_writer_is_refused(name):
    message = "data/ana contains signatures and also the directory copied/"
    with pytest.raises(BadInputError, match=message):
        read_layout(name, "ana/copied/2.png")


def test_a_nested_preview_image_is_ignored():
    assert len(read_layout("set/preview.png", "set/ana/1.png", "set/bo/1.png")) == 2
