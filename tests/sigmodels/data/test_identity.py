import re

import pytest

from sigmodels.data.identity import find_person, resolve_people
from sigmodels.data.manifest import Sample, Samples
from sigmodels.data.splits import SplitConfig, SplitLedger
from sigmodels.errors import BadInputError
from sigmodels.files import compute_sha256
from sigmodels.storage.erased_writers import ErasedWriters


def make_samples(name, person, numbers=range(4)):
    return [
        Sample(writer=name, label="genuine", image=compute_sha256(f"{person} {n}")) for n in numbers
    ]


def get_hashes(samples):
    return {sample.image for sample in samples}


def resolve_runs(*runs, ledger=None):
    if ledger is None:
        ledger = SplitLedger()
        for run in runs:
            ledger = ledger.with_writers(Samples.from_samples(run), SplitConfig())
    return resolve_people([(f"run {n}", run) for n, run in enumerate(runs)], ledger)


def test_a_person_is_tracked_across_renames_and_new_images():
    runs = make_samples("old/7", "a"), make_samples("new/8", "a", range(2, 9))
    person = find_person("7", resolve_runs(*runs))
    assert person.images == get_hashes([*runs[0], *runs[1]])
    assert find_person(*person.ids, resolve_runs(*runs)).names == {"old/7", "new/8"}


@pytest.mark.parametrize("one_id", [False, True], ids=["separate ids", "shared id"])
def test_people_with_the_same_name_are_distinguished_by_key(one_id):
    runs = make_samples("customers/7", "a"), make_samples("customers/7", "b")
    shared = dict.fromkeys(get_hashes([*runs[0], *runs[1]]), "id")
    ledger = SplitLedger(sides={"id": "train"}, id_by_image=shared) if one_id else None
    people = resolve_runs(*runs, ledger=ledger)
    with pytest.raises(BadInputError, match="names several writers") as raised:
        find_person("customers/7", people)
    for key, run in re.findall(
        r"(\w{16}): customers/7, with 4 images, in run (\d)", str(raised.value)
    ):
        assert find_person(key, people).images == get_hashes(runs[int(run)])
        people.remove(find_person(key, people))
    assert not people


def test_one_misfiled_image_does_not_merge_two_people():
    erased = make_samples("set/a", "a")
    other = make_samples("set/b", "b") + make_samples("set/b", "a", [0])
    assert find_person("a", resolve_runs(erased, other)).images == get_hashes(erased)
    erasures = ErasedWriters(images=get_hashes(erased), names={compute_sha256("set/a")})
    assert get_hashes(erasures.filter_samples(Samples.from_samples(other)).samples) == get_hashes(
        other[:4]
    )


def test_an_erasure_blocks_the_person_and_not_the_name():
    erasures = ErasedWriters(
        images=get_hashes(make_samples("set/7", "a")), names={compute_sha256("set/7")}
    )
    assert not erasures.find_writers(make_samples("set/7", "b"))
    assert erasures.find_writers(make_samples("set/7", "a", range(3, 9))) == {"set/7"}
    assert erasures.find_writers(make_samples("other/1", "a", range(2, 9))) == {"other/1"}
