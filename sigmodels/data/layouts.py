"""Inferring each file's writer and label from its path, by a known layout or a name pattern."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import PurePosixPath

from sigmodels.data.containers import is_hidden
from sigmodels.documents.reading import IMAGE_SUFFIXES
from sigmodels.documents.regions import Region
from sigmodels.errors import BadInputError, format_list
from sigmodels.types import Label

GENUINE_WORDS = ("genuine", "genuines", "original", "originals", "org", "real", "authentic")
FORGED_WORDS = ("forged", "forgery", "forgeries", "forg", "forge", "fake", "fakes", "skilled")
LABELS: dict[str, Label] = {
    **dict.fromkeys(GENUINE_WORDS, "genuine"),
    **dict.fromkeys(FORGED_WORDS, "forged"),
}
SPLIT_DIRECTORIES = {"train", "training", "val", "valid", "validation", "test", "testing"}
"""The publisher's split, which is ignored, so that `train/049` and `test/049` are one writer."""
MAX_STRAY_IMAGES = 3

_FORGED_STEM_WORDS = {"forg", "forged", "forgery", "forgeries"}
_UNCERTAIN_WORDS = {*FORGED_WORDS, "questioned", "disputed", "disguised", "simulated", "imitation"}
"""In a path that gives no label, these rule out the default of genuine."""
_MAX_LABEL_WORDS = 3
"""A directory name with more words is a title, not a label."""
_FORGERY_KIND = re.compile(r"(un)?skilled|simple|random|opposite[ _-]?hand")
_LABELLED_DIRECTORY = re.compile(rf"(.+)[_ -]({'|'.join(FORGED_WORDS)}|genuine)")
_CEDAR_FILE = re.compile(r"(original|forgeries)_(\d+)_\d+(?!\d)")
_CEDAR_DIRECTORIES = {"full_org", "full_forg"}
_BHSIG_FILE = re.compile(r"([bh])-s-(\d+)-([gf])-\d+")
_BHSIG_SCRIPTS = {"b": "bengali", "h": "hindi"}
_HANSIG_FILE = re.compile(r"(original|forgery)_w(\d+)_(\d+)_\d+(?!\d)")
_HANSIG_WRITER = re.compile(r"(.*/w\d+)_\d+")
# In SigComp2011, a forgery has the forger's four digits before the writer's three.
_SIGCOMP_TRAINING = re.compile(
    r"offline[ _]?(?:genuine|forgeries)/(?P<forger>\d{4})?(?P<writer>\d{3})_\d+"
)
_SIGCOMP_TEST = re.compile(
    r"(?:ref|references?|questioned) ?(?:\(\d+\))?"
    r"/(?P<writer>\d{3})/\d+_(?P<forger>\d{4})?(?P=writer)"
)
_SIGCOMP_FORGERY = re.compile(r"(?P<writer>\d{3})/\d\d_(?P<forger>0[12]\d\d)(?P=writer)")
_PATTERN_LABELS: dict[str, Label] = {**LABELS, "g": "genuine", "f": "forged"}
_PATTERN_FIELDS = {
    "{writer}": "(?P<writer>.+?)",
    "{signer}": "(?P<signer>.+?)",
    "{label}": f"(?P<label>{'|'.join(sorted(_PATTERN_LABELS, key=len, reverse=True))})",
    "*": ".*?",
    "?": ".",
}

Parts = tuple[str, ...]
"""The components of a path."""


@dataclass(frozen=True)
class Attribution:
    dataset: Parts
    """The directory that contains the data set's writers."""
    name: str
    label: Label
    region: Region = field(default_factory=Region)
    """Only a spreadsheet can specify one."""
    weight: float = 1


def normalize_name(name: str) -> str:
    """Normalise letter case and Unicode composition, for comparison."""
    return unicodedata.normalize("NFC", name).casefold().strip()


def to_dataset_path(parts: Parts) -> Parts:
    """Drop the splits and labels from a path, so that `train.csv` and `test.csv` are one set."""
    return tuple(part for part in _normalize_directories(parts) if part not in LABELS)


def get_person(writer: str) -> str | None:
    """Return the person behind `DATASET/wPERSON_NAME`. In HanSig, one signs several names."""
    match = _HANSIG_WRITER.fullmatch(writer)
    return match[1] if match else None


def is_pattern(name: str) -> bool:
    return "{writer" in name


def attribute_files(root: Parts, names: Iterable[str]) -> dict[str, Attribution]:
    """Attribute files by their layout.

    Args:
        root: The source's directory.
        names: The paths of its files, relative to `root`.

    Returns:
        The attribution of each signature image. Other files are omitted.

    Raises:
        BadInputError: The layout leaves a writer or a label ambiguous.
    """
    images = _list_images(root, names)
    top = _normalize_directories(root)
    min_depth = max(len(top) - 1, 1)  # Directories above the source do not label it.
    label_depths = {name: _find_label(parents, min_depth) for name, (parents, _) in images.items()}
    # `genuine/WRITER/` has one parent of label directories, and `WRITER/genuine/2019/` has many.
    label_parents = {images[name][0][:depth] for name, depth in label_depths.items() if depth}
    attributions = {}
    unlabelled = set()
    for name, (parents, stem) in images.items():
        depth = label_depths[name]
        if published := _match_published_layout(parents, stem):
            attributions[name] = published
        elif depth and len(label_parents) == 1 and depth + 1 < len(parents):
            writer, label = _parse_writer_directory(parents[depth + 1])
            label = label if label == "forged" else LABELS[parents[depth]]
            attributions[name] = Attribution(parents[:depth], writer, label)
        elif depth:
            label = LABELS[parents[depth]]
            attributions[name] = Attribution(parents[: depth - 1], parents[depth - 1], label)
        elif parents and parents[-1] not in _CEDAR_DIRECTORIES:
            writer, label = _parse_writer_directory(parents[-1])
            if not (label := label or _parse_stem_label(stem)):
                unlabelled.add(name)
            attributions[name] = Attribution(parents[:-1], writer, label or "genuine")
    attributions = _drop_stray_images(attributions, top)
    _check_default_labels(unlabelled, attributions, images, min_depth)
    return attributions


def attribute_by_pattern(pattern: str, root: Parts, names: Iterable[str]) -> dict[str, Attribution]:
    """Like `attribute_files`, by a `pattern` for the file names, such as `{writer}_{label}_*`."""
    expression = _compile_pattern(pattern)
    images = _list_images(root, names)
    dataset = to_dataset_path(root)
    min_depth = max(len(_normalize_directories(root)) - 1, 0)
    attributions = {}
    unlabelled = set()
    for name, (parents, stem) in images.items():
        file_name = normalize_name(PurePosixPath(name).name)
        if not (match := expression.fullmatch(stem) or expression.fullmatch(file_name)):
            continue
        if published := _match_sigcomp_layout(parents, stem):
            attributions[name] = published
            continue
        label = _PATTERN_LABELS.get(match.groupdict().get("label", ""))
        if "signer" in expression.groupindex and label != "forged":
            is_same_writer = match["signer"].lstrip("0") == match["writer"].lstrip("0")
            label = "genuine" if is_same_writer else "forged"
        if not label and (depth := _find_label(parents, min_depth)) is not None:
            label = LABELS[parents[depth]]
        if not label and len(parents) > min_depth + 1:
            label = _parse_writer_directory(parents[-1])[1]
        if not label and (published := _match_published_layout(parents, stem)):
            label = published.label
        if not (label := label or _parse_stem_label(stem)):
            unlabelled.add(name)
        attributions[name] = Attribution(dataset, match["writer"], label or "genuine")
    if not attributions:
        examples = format_list(list(images), 3)
        raise BadInputError(f"No image's name fits the pattern {pattern}:{examples}")
    _check_default_labels(unlabelled, attributions, images, min_depth)
    return attributions


def _list_images(root: Parts, names: Iterable[str]) -> dict[str, tuple[Parts, str]]:
    """Return the normalised parent directories and stem of each visible image."""
    paths = {name: PurePosixPath(name) for name in names}
    return {
        name: (_normalize_directories(root + path.parts[:-1]), normalize_name(path.stem))
        for name, path in paths.items()
        if path.suffix.lower() in IMAGE_SUFFIXES and not any(map(is_hidden, path.parts))
    }


def _normalize_directories(parts: Parts) -> Parts:
    """Drop split directories, and kinds of forgery, as in UTSig's `Forgery/Skilled/WRITER/`."""
    directories: Parts = ()
    for part in map(normalize_name, parts):
        follows_forged = directories and directories[-1] in FORGED_WORDS
        if part not in SPLIT_DIRECTORIES and not (follows_forged and _FORGERY_KIND.fullmatch(part)):
            directories += (part,)
    return directories


def _find_label(parents: Parts, min_depth: int) -> int | None:
    """Return the index of the innermost label directory."""
    depths = range(min_depth, len(parents))
    return max((depth for depth in depths if parents[depth] in LABELS), default=None)


def _split_words(name: str) -> set[str]:
    return set(re.findall("[a-z]+", name))


def _parse_stem_label(stem: str) -> Label | None:
    return "forged" if _split_words(stem) & _FORGED_STEM_WORDS else None


def _parse_writer_directory(directory: str) -> tuple[str, Label | None]:
    """Split a name such as Kaggle's `049_forg` into the writer and the label."""
    match = _LABELLED_DIRECTORY.fullmatch(directory)
    return (match[1], LABELS[match[2]]) if match else (directory, None)


def _match_published_layout(parents: Parts, stem: str) -> Attribution | None:
    if match := _CEDAR_FILE.match(stem):
        writer = str(int(match[2]))
        return Attribution(_strip_writer(parents, writer), writer, LABELS[match[1]])
    if match := _BHSIG_FILE.match(stem):
        writer = str(int(match[2]))
        dataset = _strip_writer(parents, writer)
        if dataset[-1:] != (script := _BHSIG_SCRIPTS[match[1]],):
            dataset += (script,)
        return Attribution(dataset, writer, _PATTERN_LABELS[match[3]])
    if match := _HANSIG_FILE.match(stem):
        person, name = int(match[2]), int(match[3])
        dataset = _strip_writer(parents, rf"w?0*{person}(_n?0*{name})?|n?0*{name}")
        return Attribution(dataset, f"w{person}_{name}", LABELS[match[1]])
    return _match_sigcomp_layout(parents, stem)


def _match_sigcomp_layout(parents: Parts, stem: str) -> Attribution | None:
    for expression, depth in (_SIGCOMP_TRAINING, 1), (_SIGCOMP_TEST, 2), (_SIGCOMP_FORGERY, 1):
        if match := expression.fullmatch("/".join((*parents[-depth:], stem))):
            is_forged = match["forger"] or parents[-1].endswith("forgeries")
            dataset = _strip_writer(parents[:-depth], match["writer"])
            return Attribution(dataset, match["writer"], "forged" if is_forged else "genuine")
    return None


def _strip_writer(parents: Parts, writer_expression: str) -> Parts:
    """Drop the trailing directories that name a label or the writer."""
    while parents and (
        parents[-1] in LABELS
        or parents[-1] in _CEDAR_DIRECTORIES
        or re.fullmatch(rf"0*({writer_expression})(_forg)?", parents[-1])
    ):
        parents = parents[:-1]
    return parents


def _drop_stray_images(attributions: dict[str, Attribution], top: Parts) -> dict[str, Attribution]:
    """Drop a logo or preview beside the writers' directories, whose parent is not a writer."""
    directories = {name: (*value.dataset, value.name) for name, value in attributions.items()}
    file_counts = Counter(directories.values())
    writer_counts = Counter(path[:depth] for path in file_counts for depth in range(len(path)))
    for parent in sorted(file_counts.keys() & writer_counts.keys() - {top}):
        if writer_counts[parent] == 1 or file_counts[parent] > MAX_STRAY_IMAGES:
            depth = len(parent)
            child = min(path for path in file_counts.keys() - {parent} if path[:depth] == parent)
            raise BadInputError(
                f"{'/'.join(parent[len(top) - 1 :])} contains signatures and also the directory "
                f"{child[depth]}/, whose writer is ambiguous. Move that directory into genuine/ "
                "or forged/, or list the files in a CSV."
            )
    return {
        name: attributions[name] for name, path in directories.items() if path not in writer_counts
    }


def _check_default_labels(
    unlabelled: set[str],
    attributions: Mapping[str, Attribution],
    images: Mapping[str, tuple[Parts, str]],
    min_depth: int,
) -> None:
    """Refuse a file that is genuine only by default, if its path suggests that it may not be."""
    directories = {images[name][0] for name in attributions}
    label_parents = {
        path[:depth] for path in directories if (depth := _find_label(path, min_depth))
    }
    labelled_writers = {attributions[name].name for name in attributions.keys() - unlabelled}
    # A directory above all the files is only a title, if the layout below it marks the forgeries.
    if any(attribution.label == "forged" for attribution in attributions.values()):
        levels = zip(*directories, strict=False)
        min_depth = len(list(takewhile(lambda level: len(set(level)) == 1, levels)))
    for name in sorted(unlabelled & attributions.keys()):
        parents, stem = images[name]
        for depth, part in enumerate((*parents[min_depth:], stem), min_depth):
            words = _split_words(part)
            is_directory = depth < len(parents)
            is_title = is_directory and len(words) > _MAX_LABEL_WORDS
            # As in `random/WRITER/` beside `genuine/WRITER/`.
            is_category = is_directory and parents[:depth] in label_parents
            if (words & _UNCERTAIN_WORDS and not is_title) or (
                is_category and attributions[name].name in labelled_writers
            ):
                raise BadInputError(
                    f"{name} has no label, and {part!r} in its path suggests that it may be "
                    "forged. Move the files into genuine/ and forged/, or list them in a CSV."
                )


def _compile_pattern(pattern: str) -> re.Pattern[str]:
    """`{writer:3}` matches exactly three characters, for names with no separators."""

    def translate_token(token: str) -> str:
        if fixed := re.fullmatch(r"\{(writer|signer):(\d{1,2})\}", token):
            return f"(?P<{fixed[1]}>.{{{fixed[2]}}})"
        if token.startswith("{") and token not in _PATTERN_FIELDS:
            raise BadInputError(
                f"The pattern {pattern} has {token}. It may have {', '.join(_PATTERN_FIELDS)}."
            )
        return _PATTERN_FIELDS.get(token) or re.escape(token)

    tokens = re.split(r"(\{.*?\}|[*?])", normalize_name(pattern))
    try:
        return re.compile("".join(map(translate_token, tokens)))
    except re.error:
        raise BadInputError(f"The pattern {pattern} has a field twice.") from None
