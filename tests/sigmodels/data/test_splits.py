from collections import Counter, defaultdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sigmodels.data.manifest import Sample, Samples
from sigmodels.data.splits import SPLITS, SplitConfig, SplitLedger
from sigmodels.errors import CheckFailedError


def make_writers(numbers, format_name="bank/{}".format, genuine=3, forged=1, batch=""):
    return [
        Sample(writer=format_name(number), label=label, image=f"{number}-{label}-{batch}{index}")
        for number in numbers
        for label, count in [("genuine", genuine), ("forged", forged)]
        for index in range(count)
    ]


def assign_splits(samples, ledger=None):
    """Return the ledger, as read back from JSON, and the split of each writer number."""
    ledger = (ledger or SplitLedger()).with_writers(Samples.from_samples(samples), SplitConfig())
    ledger = SplitLedger.model_validate_json(ledger.model_dump_json())
    images = (sample.image for sample in samples)
    return ledger, {int(i.split("-")[0]): ledger.sides[ledger.id_by_image[i]] for i in images}


def format_hansig_name(number):
    return f"hansig/w{number // 4}_{number}"


def test_55_writers_split_33_11_11():
    _, splits = assign_splits(make_writers(range(55)))
    assert Counter(splits.values()) == {"train": 33, "validation": 11, "test": 11}


@given(st.integers(6, 40), st.integers(0, 30), st.integers(0, 5))
def test_writers_keep_their_split_when_renumbered_and_extended(count, added, shift):
    ledger, before = assign_splits(make_writers(range(count)))
    samples = make_writers(range(count + added), lambda number: f"bank/{number + shift}", genuine=5)
    ledger, after = assign_splits(samples, ledger)
    assert {number: after[number] for number in before} == before
    subsets = [ledger.select_split(Samples.from_samples(samples), split) for split in SPLITS]
    assert sum(len(subset.group_by_writer()) for subset in subsets) == count + added


def test_a_writer_whose_images_are_all_replaced_is_matched_by_name():
    ledger, before = assign_splits(make_writers(range(20)))
    assert assign_splits(make_writers(range(20), batch="new"), ledger)[1] == before


def test_a_test_writer_merged_with_a_training_writer_moves_to_train():
    ledger, splits = assign_splits(make_writers(range(20)))
    test, train = (next(n for n in splits if splits[n] == split) for split in ("test", "train"))
    merged = make_writers([test], genuine=9) + make_writers([train], lambda _: f"bank/{test}")
    assert assign_splits(merged, ledger)[1][test] == "train"


def test_all_names_of_a_hansig_person_share_a_split_across_runs():
    splits_by_person = defaultdict(set)
    ledger = None
    for remainders in {0, 1, 2}, {3}:
        numbers = [number for number in range(200) if number % 4 in remainders]
        ledger, splits = assign_splits(make_writers(numbers, format_hansig_name), ledger)
        for number, split in splits.items():
            splits_by_person[number // 4].add(split)
    counts = Counter(map(tuple, splits_by_person.values()))
    assert counts == {("train",): 30, ("validation",): 10, ("test",): 10}


def test_writers_that_turn_out_to_be_one_person_take_the_most_exposed_split():
    ledger, before = assign_splits(make_writers(range(40)))
    _, after = assign_splits(make_writers(range(40), format_hansig_name), ledger)
    for number, split in after.items():
        siblings = range(number // 4 * 4, number // 4 * 4 + 4)
        assert split == min((before[sibling] for sibling in siblings), key=SPLITS.index)


def test_every_split_gets_some_of_the_few_writers_with_forgeries():
    _, splits = assign_splits(make_writers(range(6)) + make_writers(range(6, 60), forged=0))
    assert Counter(splits[number] for number in range(6)) == dict.fromkeys(SPLITS, 2)


def test_a_writer_with_one_signature_is_only_used_for_training():
    _, splits = assign_splits(make_writers(range(10), genuine=1))
    assert set(splits.values()) == {"train"}


def test_a_split_left_empty_by_earlier_runs_is_explained():
    ledger, splits = assign_splits(make_writers(range(20)))
    train = Samples.from_samples(make_writers(n for n in splits if splits[n] == "train"))
    with pytest.raises(CheckFailedError, match="keep their first split"):
        ledger.select_split(train, "test")
