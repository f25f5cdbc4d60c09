"""The papers' sample counts, and the disjointness of their splits."""

import numpy as np
import pytest
from sklearn import metrics

from sigmodels.data.dataset import ImageDataset
from sigmodels.data.manifest import Manifest, ManifestEntry
from sigmodels.errors import BadInputError
from sigmodels.papers import diffusion, federated, siamese
from sigmodels.papers.protocols import build_trials, group_in_file_order
from sigmodels.papers.results import Results, compute_metrics


def make_writers(count, sample_count=24, dataset="set"):
    """Each image is named `writer label number`."""
    entries = [
        ManifestEntry(
            path=f"{w}_{n}.png", dataset=dataset, name=str(w), label=label, image=f"{w} {label} {n}"
        )
        for n in range(sample_count, 0, -1)
        for w in range(count, 0, -1)
        for label in ("genuine", "forged")
    ]
    return group_in_file_order(Manifest(entries=entries))


def make_blank_dataset(samples):
    return ImageDataset.from_samples(samples, np.zeros((len(samples.samples), 1, 1), np.uint8))


def test_the_diffusion_paper_has_7260_and_21780_pairs():
    train, test = diffusion.split_samples(make_writers(55), unseen=False)
    assert train.list_image_hashes()[:13] == (
        *(f"1 genuine {n}" for n in range(1, 13)),
        "1 forged 1",
    )
    assert not {*train.list_image_hashes()} & {*test.list_image_hashes()}
    real = make_blank_dataset(train)
    for dataset, count in (real, 7260), (real + real.select_genuine(), 21_780):
        pairs = diffusion.list_pairs(dataset, real_count=len(real))
        first, second = pairs.indices.T
        assert (len(np.unique(pairs.indices, axis=0)), pairs.forged.mean()) == (count, 0.5)
        assert (dataset.writers[first] == dataset.writers[second]).all()
        assert (dataset.forged[second] == pairs.forged).all()
    first, second = diffusion.with_impostor_references(real, diffusion.list_pairs(real)).indices.T
    assert (real.writers[first] != real.writers[second]).all()


@pytest.mark.parametrize(("paper", "tested"), [(diffusion, 21), (siamese, 21)])
def test_unseen_writers_are_not_trained_on(paper, tested):
    train, test = (
        samples.group_by_writer().keys()
        for samples in paper.split_samples(make_writers(64), unseen=True)
    )
    assert (len(test), len(train), train & test) == (tested, 64 - tested, set())
    with pytest.raises(BadInputError, match="set/1 has 1 and 1"):
        paper.split_samples(make_writers(9, sample_count=1), unseen=True)


def test_the_dutch_test_writers_are_those_of_kaggles_test_directory(real_data):
    names = sorted(
        path.name for path in (real_data / "dutch/train").iterdir() if path.name.isdigit()
    )
    _, test = siamese.split_samples(make_writers(len(names)), unseen=True)
    tested = {names[int(writer.removeprefix("set/")) - 1] for writer in test.group_by_writer()}
    assert tested == {f"{number:03}" for number in range(49, 70)}


def test_clients_get_the_papers_counts_and_no_evaluated_image_is_trained_on():
    config = federated.ClientsConfig()
    selected, others = federated.split_samples(
        make_writers(55), make_writers(52, dataset="copy"), config
    )
    assert set(others.group_by_writer()) == {
        *(f"set/{n}" for n in range(51, 56)),
        "copy/51",
        "copy/52",
    }
    clients = federated.assign_clients(dataset := make_blank_dataset(selected), config)
    assert list(clients) == [f"set/{n}" for n in range(1, 31)]
    trained = {row for genuine in clients.values() for row in genuine["train"].indices}
    for name, genuine in clients.items():
        assert [tuple(map(len, split)) for split in genuine.values()] == [
            (19, 35),
            (3, 3),
            (2, 2),
            (2, 6),
            (2, 2),
        ]
        for split_name, split in genuine.items():
            is_genuine = (dataset.writers[split.indices] == name) & ~dataset.forged[split.indices]
            assert (is_genuine != split.forged).all()
            assert split_name == "train" or trained.isdisjoint(split.indices)


def test_the_metrics_equal_scikit_learns():
    rng = np.random.default_rng(0)
    scores = rng.normal(genuine := rng.random(600) < 0.4, 1) - 0.3
    table = build_trials(rng.integers(20, size=600), np.arange(600), ~genuine, scores)
    for name, metric in compute_metrics(table, ["accuracy", "precision", "recall", "f1"]).items():
        assert metric.value == pytest.approx(
            100 * getattr(metrics, f"{name}_score")(genuine, scores > 0)
        )
        assert 2 < metric.high - metric.low < 25
    rejecting = compute_metrics(table.assign(score=-1.0), ["precision", "recall"])
    ((_, headings, indices),) = Results.from_metrics(
        "", {"None": rejecting}, {"None": {"recall": 9.25}}
    ).to_tables()
    assert (headings[1:], indices[0][1][:3], indices[1][1:]) == (["Recall"], "0.0", ["9.25"])
