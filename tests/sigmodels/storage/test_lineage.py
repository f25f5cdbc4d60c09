from sigmodels.data.manifest import HoldoutSet, Manifest, ManifestEntry, Sample, Samples
from sigmodels.storage.blobs import BlobStore
from sigmodels.storage.lineage import ArtifactLineage, LineageIndex, get_artifact_key

SAMPLES = (
    Sample(writer="a", label="genuine", image="1", bitonal="2"),
    Sample(writer="b", label="forged", image="3"),
)


def test_samples_are_indexed_at_any_depth():
    holdout = HoldoutSet(scans=Samples(samples=SAMPLES), datasets={})
    lineage = ArtifactLineage.from_json(holdout.model_dump_json())
    assert lineage == ArtifactLineage(writers={"a", "b"}, samples=SAMPLES)
    assert lineage.images == {"1", "2", "3"}


def test_a_manifest_is_a_source_that_lists_writers_of_rejected_files_but_no_paths():
    entries = (
        ManifestEntry(path="a/cheque.png", dataset="set", name="a", label="genuine", image="1"),
        ManifestEntry(path="b/cheque.png", dataset="set", name="b", label="genuine", problem="bad"),
    )
    lineage = ArtifactLineage.from_json(Manifest(entries=entries).model_dump_json())
    assert (lineage.is_source, lineage.writers, lineage.images) == (True, {"set/a", "set/b"}, {"1"})
    assert "cheque" not in lineage.model_dump_json()


def test_excluding_a_person_removes_their_images_from_other_writers_too():
    lineage = ArtifactLineage(writers={"a", "b"}, samples=SAMPLES)
    assert lineage.exclude_person({"a"}, {"3"}) == ArtifactLineage(writers={"b"})


def test_an_entry_is_found_after_the_artifact_store_has_moved(tmp_path):
    index = LineageIndex(BlobStore(str(tmp_path)))
    lineage = ArtifactLineage(writers={"a", "b"}, samples=SAMPLES)
    index.save_entry(get_artifact_key("/old/artifacts/step/output/id/suffix"), lineage)
    assert index.load_entries() == {get_artifact_key("s3://new/step/output/id/suffix"): lineage}
