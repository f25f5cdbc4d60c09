"""`k8s/` and the real pipeline, on a real control plane and real servers."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from itertools import permutations
from types import SimpleNamespace

import pytest
import requests

from tests.cluster.conftest import ROOT
from tests.support.command import LENIENT_PROMOTION, TINY_CONFIG, wait_for_exit
from tests.support.serving import REFERENCES, find_free_port, post_form
from tests.support.signatures import encode_image, make_scan
from tests.support.waiting import wait_until
from tests.support.webhook import serve_webhook

GPU_STEPS = {"pretrain_classifier", "train_generator", "generate"} | {
    f"retrain_{variant}" for variant in ("real", "distorted", "generated", "invented", "mixed")
}
STACK = "--stack", "kubernetes"
TRAINING_OPTIONS = [
    *(*STACK, "--preset", "cpu", "--config", TINY_CONFIG),
    *("--set", "compute.checkpoint_seconds=0.3", "--set", "diffusion.steps=200"),
    *("--set", LENIENT_PROMOTION),
]
LEAP_DAY_CRON = "0 3 29 2 *"


def get_step_name(pod):
    return pod["metadata"]["labels"].get("step_name")


def get_container(pod):
    return pod["spec"]["containers"][0]


def get_tags(entity):
    return {tag["key"]: tag.get("value") for tag in entity.get("tags", [])}


def read_json_blob(storage, name):
    return json.loads(storage.cat(f"artifacts/inkproof/{name}"))


@pytest.fixture(scope="module")
def trained(cluster, synthetic_data):
    """One run on local files. The generator's first pod is evicted, and its second is killed."""
    storage = cluster.open_s3("pipeline")
    process = cluster.start_inkproof("train", synthetic_data, *TRAINING_OPTIONS)
    stopped_pods = []

    def find_training_pod():
        assert process.poll() is None, wait_for_exit(process).stderr
        for pod in cluster.plane.list_pods("step_name=train_generator"):
            name = pod["metadata"]["name"]
            if pod["status"]["phase"] == "Running" and name not in stopped_pods:
                runs = cluster.list_step_runs("train_generator")
                if len(runs) > len(stopped_pods) and runs[0]["data"].get("metrics"):
                    step = max(metric["step"] for metric in runs[0]["data"]["metrics"])
                    return name if step >= 30 * (len(stopped_pods) + 1) else None
        return None

    try:
        wait_until(lambda: storage.find("artifacts/inkproof/images"), "the first image")
        prune_error = cluster.run_inkproof("prune", "--keep", "0", *STACK, status=4)["error"]
        name = wait_until(find_training_pod, "the generator", 900)
        stopped_pods.append(name)
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        path = f"/api/v1/namespaces/inkproof/pods/{name}/eviction"
        cluster.plane.call_api("POST", path, eviction).raise_for_status()
        cluster.kubelet.kill_pod(wait_until(find_training_pod, "the generator's second pod"))
        result = wait_for_exit(process)
    finally:
        process.kill()
    assert result.status == 0, result.stderr
    cluster.wait_until_idle()
    pods = cluster.plane.list_pods("pipeline")
    return SimpleNamespace(json=result.json, pods=pods, storage=storage, prune_error=prune_error)


def test_both_overlays_meet_the_restricted_level_which_is_enforced(cluster):
    assert "Warning" not in cluster.apply_result.stderr
    result = cluster.run_kubectl("apply", "-k", ROOT / "k8s/overlays/cpu", "--dry-run=server")
    assert "Warning" not in result.stderr
    assert "restricted" in cluster.run_kubectl("run", "lax", "--image=x", check=False).stderr


def test_no_server_answers_without_a_password(cluster):
    paths = {
        "mlflow": "/api/2.0/mlflow/experiments/search",
        "zenml": "/api/v1/stacks",
        "s3": "/artifacts",
    }
    for server, path in paths.items():
        assert requests.get(cluster.urls[server] + path).status_code in {401, 403}
    with pytest.raises(PermissionError):
        cluster.open_s3("uploader").ls("artifacts")


def test_a_check_reports_what_is_unreachable_or_missing(cluster):
    assert cluster.run_inkproof("stack", "check", "kubernetes")["ready"]
    closed_port = f"addresses.mlflow=http://127.0.0.1:{find_free_port()}"
    result = cluster.register_stack(
        "kubernetes", "name=big", "training.gpus=8", closed_port, status=1
    )
    problems = {check["part"]: check["problem"] for check in result["checks"] if check["problem"]}
    assert problems.keys() == {"MLflow", "Nodes"}
    assert "8 nvidia.com/gpu" in problems["Nodes"]


def test_the_run_registers_a_champion_that_the_command_and_the_service_use(cluster, trained):
    alias = cluster.call_mlflow(
        "registered-models/alias", name="inkproof-verifier", alias="champion"
    )
    assert int(alias["model_version"]["version"]) == trained.json["model"]["version"]
    questioned = ROOT / "examples/genuine.png"
    options = [f"--reference={path}" for path in REFERENCES]
    result = cluster.run_inkproof("verify", questioned, *options, *STACK)
    assert (result["model"], result["verdict"]) == ("champion (version 1)", "genuine")
    cluster.run_kubectl("scale", "deployment/verifier", "--replicas=1")
    cluster.wait_until_ready("verifier")
    url = f"http://{cluster.kubelet.address}:8000/v1/verify"
    token = cluster.passwords["verify-token"]
    wait_until(
        lambda: post_form(url, questioned, REFERENCES, token).json() == result,
        "the service to load the champion",
    )


def test_the_python_api_loads_the_champion_without_changing_the_environment(cluster, trained):
    script = """
import os, inkproof
before = dict(os.environ)
model = inkproof.load_model(stack="kubernetes")
print(model.name, [name for name in os.environ.keys() - before.keys() if "TRACKING" in name])
"""
    output = subprocess.check_output([sys.executable, "-c", script], env=cluster.env, text=True)
    assert output == "champion (version 1) []\n"


def test_prune_refuses_to_delete_the_images_of_a_run_that_is_being_submitted(trained):
    assert "Another command is using" in trained.prune_error
    assert not [key for key in trained.storage.find("artifacts/inkproof") if "/leases/" in key]


def test_only_training_and_generation_request_a_gpu(trained):
    gpu_pods = [
        pod for pod in trained.pods if "nvidia.com/gpu" in get_container(pod)["resources"]["limits"]
    ]
    assert set(map(get_step_name, gpu_pods)) == GPU_STEPS
    for pod in gpu_pods:
        container = get_container(pod)
        assert container["resources"]["limits"] == {"nvidia.com/gpu": "1", "memory": "16Gi"}
        assert "/dev/shm" in {mount["mountPath"] for mount in container["volumeMounts"]}
        assert "nvidia.com/gpu" in {toleration["key"] for toleration in pod["spec"]["tolerations"]}


def test_the_variants_train_concurrently(trained):
    pods = {get_step_name(pod): pod for pod in trained.pods}
    for first, second in permutations([pods["retrain_real"], pods["retrain_distorted"]]):
        end_time = second["status"]["containerStatuses"][0]["state"]["terminated"]["finishedAt"]
        assert first["metadata"]["creationTimestamp"] < end_time


def test_a_steps_pod_logs_its_progress(cluster, trained):
    pod = next(pod for pod in trained.pods if get_step_name(pod) == "retrain_real")
    assert "✓ Training the verifier" in cluster.kubelet.read_log(pod)


def test_pods_use_our_service_accounts_and_expose_no_password(cluster, trained):
    accounts = {
        (bool(get_step_name(pod)), pod["spec"]["serviceAccountName"]) for pod in trained.pods
    }
    assert accounts == {(True, "inkproof-step"), (False, "inkproof-runner")}
    specifications = json.dumps(cluster.plane.list_pods())
    assert not [name for name, secret in cluster.passwords.items() if secret in specifications]
    for pod in trained.pods:
        variables = {variable["name"]: variable for variable in get_container(pod)["env"]}
        assert "value" not in variables["ZENML_STORE_API_TOKEN"]
        assert variables["ZENML_STORE_URL"]["value"] == "http://zenml.inkproof.svc:8237"
    runner = "--as=system:serviceaccount:inkproof:inkproof-runner"
    result = cluster.run_kubectl("auth", "can-i", "get", "secrets", runner, check=False)
    assert result.stdout == "no\n"


def test_an_evicted_pod_and_a_killed_one_resume_from_their_checkpoints(cluster, trained):
    last, killed, _ = runs = cluster.list_step_runs("train_generator")
    first_step, second_step = (
        int(get_tags(run["data"])["resumed_at_step"]) for run in (killed, last)
    )
    assert 0 < first_step < second_step < 200
    assert [run["info"]["status"] for run in runs] == ["FINISHED", "KILLED", "KILLED"]


def test_a_step_that_finds_no_gpu_fails_the_command_without_a_retry(
    cluster, trained, synthetic_data
):
    options = *TRAINING_OPTIONS, "--set", "compute.device=auto"
    earlier_names = {pod["metadata"]["name"] for pod in cluster.plane.list_pods()}
    error = cluster.run_inkproof("train", synthetic_data, *options, status=2)["error"]
    assert "set to cuda, but PyTorch finds no such device" in error
    cluster.wait_until_idle()
    steps = [
        get_step_name(pod)
        for pod in cluster.plane.list_pods("step_name")
        if pod["metadata"]["name"] not in earlier_names
    ]
    assert len(steps) == len(set(steps))
    assert "train_generator" not in steps


def test_a_schedule_trains_on_new_images_and_an_erasure_survives_a_restore(
    cluster, trained, synthetic_data, tmp_path
):
    """One test, because the erasure empties the cache that the schedule must use."""
    check_training_schedule(cluster, trained.storage, synthetic_data)
    check_monitor_schedule(cluster)
    check_erasure_and_restore(cluster, trained.storage, tmp_path)


def run_cron_job(cluster, schedule, job):
    """Run a schedule's CronJob now, and return its pod."""
    cluster.run_kubectl("create", "job", job, f"--from=cronjob/inkproof-{schedule}")
    wait_until(lambda: cluster.plane.list_pods(f"job-name={job}"), "the scheduled pod")
    cluster.wait_until_idle()
    (pod,) = cluster.plane.list_pods(f"job-name={job}")
    return pod


def check_training_schedule(cluster, storage, synthetic_data):
    uploader = cluster.open_s3("uploader")
    uploader.put(f"{synthetic_data}/", "signatures/people/", recursive=True)
    # A new image of a test writer is evaluated, and retrains nothing.
    record = read_json_blob(storage, "versions/1.json")
    test_image = record["panel"]["scans"]["samples"][0]["image"]
    writer = next(row["writer"] for row in record["data"]["samples"] if row["image"] == test_image)
    new_scan = encode_image(make_scan(int(writer[-2:]), 77))
    uploader.pipe(f"signatures/{writer}/genuine/new.png", new_scan)
    cluster.wait_until_idle()
    with serve_webhook() as (url, calls):
        arguments = "weekly", "s3://signatures/people", "--cron", LEAP_DAY_CRON, "--webhook", url
        cluster.run_inkproof("schedule", "create", *arguments, *TRAINING_OPTIONS)
        cron_job = cluster.run_kubectl("get", "cronjob/inkproof-weekly", "-ojson").stdout
        spec = json.loads(cron_job)["spec"]
        assert (spec["schedule"], spec["concurrencyPolicy"]) == (LEAP_DAY_CRON, "Forbid")

        pod = run_cron_job(cluster, "weekly", "first")
        log = cluster.kubelet.read_log(pod)
        assert pod["status"]["phase"] == "Succeeded", log
        assert "1 images came and 0 went" in log
        assert "✓ evaluate" in log
        assert "✓ train_generator" not in log
        pod_count = len(cluster.plane.list_pods())
        pod = run_cron_job(cluster, "weekly", "second")
        assert pod["status"]["phase"] == "Succeeded"
        assert len(cluster.plane.list_pods()) == pod_count + 1
        assert "unchanged" in cluster.kubelet.read_log(pod)

        uploader.rm(uploader.glob("signatures/people/writer-0*/*/*"))
        assert run_cron_job(cluster, "weekly", "third")["status"]["phase"] == "Failed"
    assert [(call["event"], "shrunk" in call["text"]) for call in calls] == [("failed", True)]
    cluster.run_inkproof("schedule", "delete", "weekly", *STACK)
    assert not cluster.run_kubectl("get", "cronjobs", "-oname").stdout


def check_monitor_schedule(cluster):
    cluster.run_inkproof(
        "schedule", "create", "watch", "--monitor", "--cron", LEAP_DAY_CRON, *STACK
    )
    pod = run_cron_job(cluster, "watch", "watched")
    assert "inkproof/reads-signers" in pod["metadata"]["labels"]
    assert len(cluster.plane.list_pods("inkproof/reads-signers")) == 1
    assert "too few decisions" in cluster.kubelet.read_log(pod)
    cluster.run_inkproof("schedule", "delete", "watch", *STACK)


def check_erasure_and_restore(cluster, storage, directory):
    def run_signers(*arguments):
        return cluster.run_inkproof("signers", *arguments, env=cluster.database_env)

    for writer, signer in (1, "erased"), (2, "retained"):
        paths = [directory / f"{signer}-{number}.png" for number in range(3)]
        for number, path in enumerate(paths, 1):
            path.write_bytes(encode_image(make_scan(writer, number)))
        run_signers("enrol", signer, *paths, "--confirm")
    kubectl_env = install_exec_stub(cluster, directory / "bin")
    cluster.run_inkproof("stack", "backup", "kubernetes", directory / "backup", env=kubectl_env)

    assert run_signers("remove", "erased")["complete"]
    ledger = read_json_blob(storage, "ledger.json")
    sample = next(
        row
        for row in read_json_blob(storage, "versions/1.json")["data"]["samples"]
        if ledger["sides"][ledger["id_by_image"][row["image"]]] == "train"
    )
    erasure = cluster.run_inkproof("prune", "--writer", sample["writer"], *STACK)
    assert (erasure["generators"], erasure["models"][0]["use"]) == ([1], "trained")
    check_writer_is_erased(cluster, storage, sample)
    expected_state = read_state(cluster, storage)

    pruned = cluster.run_inkproof("prune", "--keep", "0", *STACK)
    assert pruned["spared_versions"] == [1]
    assert pruned["freed_bytes"] > 0
    storage.rm_file(storage.find("artifacts/inkproof/images")[0])
    storage.pipe("artifacts/inkproof/images/later.png", b"")
    tag = {"name": "inkproof-verifier", "version": "1", "key": "later", "value": "true"}
    cluster.call_mlflow("model-versions/set-tag", tag)
    assert all(value != expected_state[key] for key, value in read_state(cluster, storage).items())

    arguments = "restore", "kubernetes", directory / "backup", "--confirm"
    cluster.run_inkproof("stack", *arguments, env=kubectl_env)
    assert cluster.is_ready("zenml")
    assert cluster.is_ready("mlflow")
    assert read_state(cluster, storage) == expected_state
    check_writer_is_erased(cluster, storage, sample)
    assert [signer["id"] for signer in run_signers("list")["signers"]] == ["retained"]
    assert cluster.run_inkproof("stack", "check", "kubernetes")["ready"]


def check_writer_is_erased(cluster, storage, sample):
    assert not storage.glob(f"artifacts/inkproof/images/*/{sample['image']}.png")
    mlflow_storage = cluster.open_s3("mlflow")
    (sheet,) = mlflow_storage.glob("mlflow/**/sheet.png")  # It shows the synthetic writers.
    assert mlflow_storage.find(sheet.replace("sheet.png", "invented"))
    name = sample["writer"].partition("/")[2].encode()
    for filesystem, bucket in (storage, "artifacts"), (mlflow_storage, "mlflow"):
        keys = [key for key in filesystem.find(bucket) if key.endswith((".json", ".html", ".csv"))]
        assert [key for key, content in filesystem.cat(keys).items() if name in content] == []


def install_exec_stub(cluster, directory):
    """Return a PATH whose kubectl runs `exec` in the pod's environment, as the kubelet cannot."""
    environments = {
        f"deployment/{app}": cluster.kubelet.get_environment(app) for app in ("postgres", "zenml")
    }
    directory.mkdir()
    script = directory / "kubectl"
    script.write_text(
        f"""#!{sys.executable}
import os, sys
if "exec" not in sys.argv:
    os.execv({str(cluster.plane.tools / "bin/kubectl")!r}, sys.argv)
index = sys.argv.index("--")
os.execvpe(sys.argv[index + 1], sys.argv[index + 1 :], {environments!r}[sys.argv[index - 1]])
"""
    )
    script.chmod(0o700)
    return {"PATH": f"{directory}:{cluster.env['PATH']}"}


def read_state(cluster, storage):
    """Return a sample of the state of a bucket, of MLflow's database and of ZenML's."""
    config_path = cluster.kubelet.get_environment("zenml")["ZENML_CONFIG_PATH"]
    query = "SELECT id, cache_expires_at IS NULL FROM step_run ORDER BY id"
    with closing(
        sqlite3.connect(f"{config_path}/local_stores/default_zen_store/zenml.db")
    ) as zenml:
        steps = zenml.execute(query).fetchall()
    storage.invalidate_cache()
    return {
        "images": sorted(storage.find("artifacts/inkproof/images")),
        "versions": {
            (version["name"], version["version"]): version | {"tags": get_tags(version)}
            for version in cluster.call_mlflow("model-versions/search")["model_versions"]
        },
        "steps": steps,
    }
