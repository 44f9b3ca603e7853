import base64
import json
from datetime import UTC, datetime

import pytest

from intentd.events import InvalidIntent, Refused, Topic, decode_input, decode_output

LOGGED = datetime(2026, 5, 27, 11, tzinfo=UTC)
TYPE = "intentd.v1.SetNodePoolVersion"
DATA = {"cluster": "prod", "nodePool": "workers", "version": "4.20.15"}
DEVICE = {
    "cluster": "prod",
    "node": "n1",
    "pciAddress": "0000:0a:00.0",
    "deviceId": "0xe20b",
    "health": "wedged",
}
PLAN = {"cluster": "prod", "name": "b580", "deviceId": "0xe20b", "defaultResetType": "slot"}
APPROVAL = {"cluster": "prod", "actor": "sre"}
TRACEPARENT = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"


def text(data=DATA, **envelope):
    return json.dumps({"id": "op-1", "type": TYPE, "data": data} | envelope)


def read(value, headers=(), topic=Topic.INTENTS):
    return decode_input(topic, value.encode() if isinstance(value, str) else value, headers, LOGGED)


def observed(**changes):
    return read(text(DEVICE | changes, type="intentd.v1.DeviceObserved"), topic=Topic.OBSERVATIONS).data


@pytest.mark.parametrize(
    ("value", "headers"),
    [
        (
            text(specversion="1.0", source="/me", myext="x"),
            [("Content-Type", b"application/cloudevents+json")],
        ),
        (
            json.dumps(DATA),
            [("ce_id", b"op-1"), ("ce_type", TYPE.encode()), ("content-type", b"application/json")],
        ),
        (text(), [("x", None), ("x", b"\xff"), ("ce_id", None)]),
        (text(None, data_base64=base64.b64encode(json.dumps(DATA).encode()).decode()), []),
        (text().encode("utf-8-sig"), []),
        (text().encode("utf-16"), []),
        (f"\r\n {text(id=' op-1 ', type=f' {TYPE} ', time=None)}\r\n", []),
        (text({"version": " v4.20.15 ", "cluster": " prod", "nodePool": "workers\t"}), []),
        (text(DATA | {"channelGroup": "Stable", "notAfter": None, "acceptRisks": [], "actor": None}), []),
    ],
)
def test_every_form_of_one_intent_reads_the_same(value, headers):
    clean, event = read(text()), read(value, headers)
    assert (event.id, event.cluster, event.time) == ("op-1", "prod", LOGGED)
    assert event.data.to_dict() == clean.data.to_dict()
    assert event.fingerprint() == clean.fingerprint()


def test_a_fingerprint_is_pinned_since_it_is_stored():
    assert read(text()).fingerprint() == "0b90eeac9a2c1c6d6b16e549"
    assert read(text(DATA | {"version": "4.20.16"})).fingerprint() != read(text()).fingerprint()


def test_the_order_of_labels_does_not_make_another_request():
    one, other = (read(text(DATA | {"labels": dict.fromkeys(keys, "x")})) for keys in ("ab", "ba"))
    assert one.fingerprint() == other.fingerprint()


def test_a_time_with_an_offset_is_the_same_instant():
    assert read(text(time="2026-05-27T12:30:00+02:00")).time == datetime(2026, 5, 27, 10, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    "changes",
    [
        {"pciAddress": "0A:00.0"},
        {"pciAddress": "00000000:0A:00.0"},
        {"deviceId": "0XE20B"},
        {"deviceId": "e20b"},
        {"health": " Wedged"},
        {"vendor": "ignored", "nodeLabels": None},
    ],
)
def test_ordinary_spellings_of_an_observation_read_the_same(changes):
    assert observed(**changes).to_dict() == observed().to_dict()


def test_a_traceparent_is_kept_and_a_malformed_one_dropped():
    assert read(text(traceparent=TRACEPARENT)).traceparent == TRACEPARENT
    assert read(text(), [("traceparent", TRACEPARENT.encode())]).traceparent == TRACEPARENT
    assert read(text(traceparent='"}')).traceparent is None


@pytest.mark.parametrize(
    ("value", "says"),
    [
        (text(DATA | {"version": 4.20}), "version must be a string"),
        (text(DATA | {"nodepool": "x"}), "nodepool is not a field of SetNodePoolVersion"),
        (text({"cluster": "prod", "version": "4.20.1"}), "nodePool is required"),
        (text(DATA | {"nodePool": "x" * 254}), "nodePool should have at most 253 characters"),
        (text(DATA | {"channelGroup": "../etc"}), "channelGroup must be a word"),
        (text(DATA | {"rolloutTimeoutSeconds": True}), "rolloutTimeoutSeconds must be a whole number"),
        (text(DATA | {"notAfter": "2026-05-27T11:00:00"}), "notAfter needs a time zone"),
        (text(time="yesterday"), "time must be a time"),
        (text(notAfter="2026-05-27T11:00:00Z"), "'notAfter' is not a CloudEvents attribute"),
        (text(type="intentd.v1.SetNodepoolVersion"), f"did you mean {TYPE}?"),
    ],
)
def test_an_invalid_intent_with_an_id_and_a_cluster_names_its_field(value, says):
    data = read(value).data
    assert isinstance(data, InvalidIntent)
    assert data.error.code == "InvalidRequestContent"
    assert says in data.error.message


@pytest.mark.parametrize(
    ("kind", "data", "says"),
    [
        ("ApplyRecoveryPlan", PLAN | {"maxRetries": 3}, "approve again instead"),
        ("ApplyRecoveryPlan", PLAN | {"defaultResetType": "Reflash"}, "defaultResetType must be a reset"),
        (
            "ApplyRecoveryPlan",
            PLAN | {"firmware": {"file": "../x"}},
            "firmware.file must be a bare file name",
        ),
        ("ApproveRecovery", APPROVAL | {"selector": {}}, "all: true"),
        ("ApproveRecovery", APPROVAL | {"selector": {"nodeLabels": {}}}, "all: true"),
        (
            "ApproveRecovery",
            APPROVAL | {"selector": {"plan": "a", "nod": "x"}},
            "selector.nod is not a known",
        ),
        ("ApproveRecovery", APPROVAL | {"selector": {"plan": "a", "node": ""}}, "selector.node must be"),
        ("ApproveRecovery", APPROVAL, "either incidentId or selector"),
        ("ApproveRecovery", {"cluster": "prod", "incidentId": "x"}, "actor is required"),
    ],
)
def test_a_recovery_intent_that_could_do_more_than_meant_is_invalid(kind, data, says):
    event = read(text(data, type=f"intentd.v1.{kind}"), topic=Topic.RECOVERY_INTENTS)
    assert says in event.data.error.message


def nested(levels):
    """The envelope and `data` are the first two levels."""
    return text().replace('"workers"', "[" * (levels - 2) + "]" * (levels - 2))


@pytest.mark.parametrize(
    ("value", "reason", "says"),
    [
        (None, "Unreadable", "no value"),
        (b"\xff\xfe\x00garbage", "Unreadable", "not valid JSON"),
        ("[]", "Unreadable", "one JSON object"),
        (
            text().replace('"version"', '"cluster": "other", "version"'),
            "Unreadable",
            "'cluster' appears twice",
        ),
        (text(DATA | {"comment": "x" * 256 * 1024}), "TooLarge", "256 KiB"),
        (nested(33), "TooDeep", "32 levels"),
        (nested(100_000), "TooDeep", "32 levels"),
        (text(id="op 1"), "Invalid", "id must be made of letters"),
        (text(id="x" * 129), "Invalid", "at most 128"),
        (text(id=None), "Invalid", "id is required"),
        (text(DATA | {"cluster": "a/b"}), "Invalid", "cluster must be a name"),
        (text("text"), "Invalid", "data must be an object"),
        (text(APPROVAL, type="intentd.v1.ApproveRecovery"), "WrongTopic", "belongs on recovery-intents"),
        (text(type="intentd.v1.OperationEnded"), "WrongTopic", "belongs on outcomes"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_cannot_have_an_outcome_is_refused_with_its_cause(value, reason, says):
    with pytest.raises(Refused) as refusal:
        read(value)
    assert refusal.value.reason == reason
    assert says in refusal.value.message


def test_nesting_at_the_limit_is_read():
    assert isinstance(read(nested(32)).data, InvalidIntent)


@pytest.mark.parametrize("node", ["-oProxyCommand=x", "a;reboot", "$(id)", "a b", "a\nb", "../a"])
def test_a_node_name_that_could_alter_a_command_is_refused(node):
    with pytest.raises(Refused, match="node must be a host name"):
        observed(node=node)


def test_an_output_type_from_a_later_release_is_ignored():
    assert decode_output(Topic.CONDITIONS, text(type="intentd.v1.Later").encode(), LOGGED) is None
