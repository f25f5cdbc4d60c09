import codecs

import pytest

from sigmodels.errors import BadInputError
from sigmodels.federated.credentials import Invitation, Roster


def invite_site(roster, site="bank", address="example.org:9092"):
    with roster.create_invitation(site, address) as invitation:
        return invitation


def test_the_coordinator_keeps_no_sites_key_and_a_new_invitation_replaces_the_old(tmp_path):
    first = invite_site(roster := Roster(tmp_path))
    before = roster.list_members()["bank"].public_key
    second = invite_site(roster, address="[::1]:1")
    assert first.authority == second.authority
    assert roster.list_members()["bank"].public_key != before
    assert second.key.splitlines()[3] not in (tmp_path / "roster.json").read_text()
    roster.revoke_invitation("bank")
    with pytest.raises(BadInputError, match="No site 'bank'"):
        roster.revoke_invitation("bank")


def test_an_invitation_that_cannot_be_written_changes_nothing(tmp_path):
    invite_site(roster := Roster(tmp_path))
    before = roster.list_members()
    with pytest.raises(ZeroDivisionError), roster.create_invitation("bank", "example.org:1"):
        _ = 1 / 0
    assert roster.list_members() == before


@pytest.mark.parametrize("address", ["host", "https://host:1", "host:99999", "[:::]:1", "-x:1"])
def test_an_address_is_a_host_and_a_port(tmp_path, address):
    with pytest.raises(BadInputError, match="HOST:PORT"):
        invite_site(Roster(tmp_path), address=address)


def test_an_invitation_loads_in_any_encoding_and_a_corrupt_one_is_named(tmp_path):
    invitation = invite_site(Roster(tmp_path))
    path = tmp_path / "bank.json"
    text = invitation.model_dump_json(indent=1).replace("\n", "\r\n")
    for content in codecs.BOM_UTF8 + text.encode(), text.encode("utf-16"):
        path.write_bytes(content)
        assert Invitation.from_path(path) == invitation
    for damaged in text[:-9], text.replace("OPENSSH", "X"), "[]", "":
        path.write_text(damaged)
        with pytest.raises(BadInputError, match=r"bank\.json is not an invitation"):
            Invitation.from_path(path)
