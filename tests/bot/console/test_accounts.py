"""From what providers say of a person, in their several ways, to who that is here."""

import time
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.config import validate
from bot.oidc import account_of
from core.errors import ConfigError
from core.policy.actors import may_approve
from core.policy.people import People
from core.policy.roster import NotAdmitted, Roster

OIDC = {"issuer": "https://login.example.com/", "client_id": "x", "verified_domains": ["@Corp.test"]}
PEOPLE = {"Ken": {"email": "Ken@example.com", "slack": "U01"}, "sam": {"email": "sam@corp.test"}}


def configured(approvers=("group:/leads", "U01"), **oidc):
    table = {"console": {"oidc": OIDC | oidc}, "people": PEOPLE}
    return validate(table | {"projects": {"shop": {"repo": ".", "approvers": approvers}}}, Path(), "config")


def account(token, *userinfo, **oidc):
    told = account_of(configured(**oidc).console.oidc, [{"sub": "1"} | token, *userinfo])
    return replace(told, signed_in_at=time.time())


def admitted(told):
    try:
        return Roster(configured()).admit(told) or "guest"
    except NotAdmitted:
        return None


@pytest.mark.parametrize(
    ("sources", "who"),
    [
        ([{"email": " KEN@example.com", "email_verified": "true"}], "ken"),
        ([{"email": "ken@example.com", "xms_edov": True}], "ken"),
        ([{"email": "ken@example.com"}, {"email": "ken@example.com", "email_verified": True}], "ken"),
        ([{"email": "sam@corp.test"}], "sam"),
        ([{"email": "sam@corp.test", "email_verified": "false"}], None),
        ([{"email": "ken@example.com"}], None),
        ([{"email": "ken@example.com"}, {"email": "x@example.com", "email_verified": True}], None),
        ([{"email": "\N{KELVIN SIGN}en@example.com", "email_verified": True}], None),
        ([{"groups": "leads"}], "guest"),
        ([{"email": "x@example.com", "email_verified": False}, {"groups": ["/leads"]}], "guest"),
        ([{"groups": ["Leads", "other/leads"]}], None),
    ],
)
def test_who_gets_in(sources, who):
    assert admitted(account(*sources)) == who


def test_groups_may_be_in_another_claim():
    for claim, token in (
        ("realm_access.roles", {"realm_access": {"roles": ["leads"]}}),
        ("https://example.com/groups", {"https://example.com/groups": ["leads"]}),
    ):
        assert admitted(account(token, groups_claim=claim)) == "guest"


def test_a_new_address_makes_no_second_person():
    before, after = (
        account({"email": each, "email_verified": True, "groups": ["leads"]})
        for each in ("a@b.test", "c@b.test")
    )
    assert before.id == after.id != account({}, issuer="https://other.example.com").id
    assert (admitted(after), admitted(replace(after, person="ken"))) == ("guest", None)


def test_groups_are_believed_for_a_time_and_a_slack_id_holds_without_slack():
    lead, config = account({"groups": ["leads"]}), configured()
    roster, stale = (Roster(config, {lead.id: each}) for each in (lead, replace(lead, signed_in_at=1)))
    rights = [
        may_approve(config.projects["shop"], roster.actor(each))
        for each in (lead.id, "person:ken", "person:sam")
    ]
    assert (rights, stale.actor(lead.id)) == ([True, True, False], None)


def test_lists_take_names_addresses_and_groups_as_people_type_them():
    typed = ["@Ken", "SAM", " ken@EXAMPLE.com", "Kim@example.org", "Group: Team Leads", "s0devs"]
    stored = ("person:ken", "person:sam", "person:ken", "email:kim@example.org", "group:Team Leads", "S0DEVS")
    assert configured(typed).projects["shop"].approvers == stored
    with pytest.raises(ConfigError, match=r"'kenn' is not in \[people\]; did you mean 'ken'"):
        configured(["kenn"])
    with pytest.raises(ConfigError, match="issuer: must start with https://"):
        configured(issuer="http://login.example.com")


@pytest.mark.parametrize(
    ("ids", "fewest"),
    [
        ("U09 oidc:1", 1),
        ("U09 person:sam", 1),
        ("U02 oidc:1", 1),
        ("U09 U08 oidc:1", 2),
        ("U09 person:kim", 2),
        ("U01 oidc:1", 2),
        ("U02 person:sam", 2),
        ("U01 person:ken", 1),
        ("oidc:1 oidc:2 parent client:ci", 4),
    ],
)
def test_ids_are_different_people_only_where_that_is_certain(ids, fewest):
    people = PEOPLE | {"kim": {"in_slack": False}, "al": {"slack": "U02"}}
    config = validate({"people": people}, Path(), "config")
    assert People.of(config).fewest(ids.split()) == fewest


def test_a_configured_schedule_is_one_persons():
    def owner(typed):
        schedules = {"news": {"cron": "@daily", "prompt": "News", "owner": typed}}
        table = {"people": PEOPLE, "projects": {"shop": {"repo": "."}}, "schedules": schedules}
        return validate(table, Path(), "config").schedules["news"].owner

    assert [owner(each) for each in ("Sam", "ken@example.com", "U07")] == ["person:sam", "person:ken", "U07"]
    with pytest.raises(ConfigError, match=r"owner: write a name from \[people\]"):
        owner("group:leads")


ANY = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(st.characters()), st.lists, max_leaves=4
)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.dictionaries(st.sampled_from(["email", "email_verified", "name", "groups"]), ANY))
def test_any_claims_make_an_account_that_can_be_stored_and_shown(claims):
    told = account(claims)
    assert told.name.isprintable() and 0 < len(told.name) <= 64
    assert b"\0" not in "".join([told.email, *told.groups]).encode()
