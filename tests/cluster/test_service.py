"""The service's Deployment, on PostgreSQL and the cluster's registry."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
import sqlalchemy

from tests.support.migration import assert_migration_survives_kill, create_schema_2, create_schema_4
from tests.support.serving import EXAMPLES, REFERENCES, post_form, run_server
from tests.support.waiting import wait_until


def test_replicas_share_signers_and_decisions(cluster):
    cluster.run_kubectl("scale", "deployment/verifier", "--replicas=1")  # Pods share one address.
    cluster.wait_until_ready("verifier")
    pod_url = f"http://{cluster.kubelet.address}:8000"
    wait_until(lambda: requests.get(f"{pod_url}/readyz").ok, "the service")
    env = cluster.database_env | {
        "INKPROOF_REGISTRY_URL": cluster.urls["mlflow"],
        "INKPROOF_REGISTRY_USERNAME": "reader",
        "INKPROOF_REGISTRY_PASSWORD": cluster.passwords["mlflow-reader"],
    }

    def enrol_signer(url):
        token = cluster.passwords["admin-token"]
        return post_form(f"{url}/v1/signers", None, REFERENCES, token, signer="a", confirm="true")

    def verify_item(url):
        token = cluster.passwords["verify-token"]
        return post_form(
            f"{url}/v1/verify", EXAMPLES / "forged.png", (), token, signer="a", item="1"
        )

    with run_server("serve", env=env) as replica, ThreadPoolExecutor(2) as pool:
        urls = pod_url, replica.url
        assert sorted(response.status_code for response in pool.map(enrol_signer, urls)) == [
            201,
            409,
        ]
        responses = list(pool.map(verify_item, urls))
        results = [response.json() for response in responses]
        first, retry = sorted(results, key=lambda result: bool(result["retry_of"]))
        assert (retry["retry_of"], retry["verdict"]) == (first["decision"], first["verdict"])
        records = cluster.run_inkproof("decisions", "list", env=env)["decisions"]
        decision_ids = {response.headers["X-Decision-Id"] for response in responses}
        assert {record["decision"] for record in records} == decision_ids
        assert requests.delete(f"{replica.url}/v1/signers/a").status_code == 204
        assert verify_item(pod_url).status_code == 404


def test_the_services_accounts_can_neither_move_the_champion_nor_read_mlflows_database(
    cluster, tools
):
    alias = {"name": "inkproof-verifier", "alias": "champion", "version": "1"}
    auth = "reader", cluster.passwords["mlflow-reader"]
    url = f"{cluster.urls['mlflow']}/api/2.0/mlflow/registered-models/alias"
    assert requests.post(url, json=alias, auth=auth).status_code in {403, 404}
    psql = [tools / "bin/psql", "-h", cluster.kubelet.address, "mlflow", "signers", "-c", "select"]
    result = subprocess.run(psql, env=cluster.database_env, capture_output=True, text=True)
    assert "permission denied" in result.stderr


@pytest.mark.parametrize("create_schema", [create_schema_2, create_schema_4])
def test_the_migration_of_a_released_database_survives_a_kill(cluster, create_schema):
    authority = f"signers:{cluster.passwords['postgres-signers']}@{cluster.kubelet.address}"
    url = f"postgresql+psycopg://{authority}/signers"
    with sqlalchemy.create_engine(url).begin() as database:
        database.exec_driver_sql(f"CREATE SCHEMA {create_schema.__name__}")
    url += f"?options=-csearch_path%3D{create_schema.__name__}"
    assert_migration_survives_kill(url, sqlalchemy.make_url(url), create_schema)
