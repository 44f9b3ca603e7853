import json
from datetime import UTC, datetime

import msgspec
import pytest

from intentd.events import EVENT_TYPES, DeviceObserved, Model, Output, RolloutRequested

OUTPUTS = [kind for kind in EVENT_TYPES.values() if issubclass(kind, Output)]
ROLLOUT = RolloutRequested(
    cluster="prod",
    operation_id="up-1",
    generation=1,
    version="4.20.15",
    deadline=datetime(2026, 5, 27, tzinfo=UTC),
)


class Holder(Model):
    report: DeviceObserved | None = None


def structs_in(shape):
    if isinstance(shape, msgspec.inspect.StructType):
        yield shape
        for field in shape.fields:
            yield from structs_in(field.type)
    for name in ("type", "item_type"):
        if inner := getattr(shape, name, None):
            yield from structs_in(inner)
    for inner in getattr(shape, "types", ()):
        yield from structs_in(inner)


@pytest.mark.parametrize("kind", OUTPUTS)
def test_a_published_field_is_left_out_only_if_it_is_none(kind):
    hidden = [
        f"{struct.cls.__name__}.{field.name}"
        for struct in structs_in(msgspec.inspect.type_info(kind))
        for field in struct.fields
        if field.default not in (None, msgspec.NODEFAULT) or field.default_factory in (list, dict, set)
    ]
    assert hidden == [], "give these their defaults with `shown`"


def test_an_output_comes_back_from_its_dict():
    assert ROLLOUT.to_dict() == {
        "cluster": "prod",
        "revision": 0,
        "operationId": "up-1",
        "generation": 1,
        "version": "4.20.15",
        "deadline": "2026-05-27T00:00:00Z",
    }
    assert RolloutRequested.from_dict(ROLLOUT.to_dict() | {"fromALaterRelease": 1}) == ROLLOUT


@pytest.mark.parametrize(
    "wrong", [{"generation": "one"}, {"version": None}, {"deadline": "2026-05-27T00:00:00"}]
)
def test_a_wrong_field_is_refused_by_name(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        RolloutRequested.from_json(json.dumps(ROLLOUT.to_dict() | wrong))


def test_a_held_input_is_stored_as_users_spell_it_and_checked_on_reading():
    fields = {
        "cluster": "prod",
        "node": "n1",
        "pciAddress": "0000:02:00.0",
        "deviceId": "0xe20b",
        "health": "wedged",
    }
    holder = Holder(report=DeviceObserved(**fields))
    assert holder.to_dict() == {"report": fields | {"nodeLabels": {}}}
    assert Holder.from_json(holder.to_json()) == holder
    with pytest.raises(ValueError, match="health"):
        Holder.from_dict({"report": fields | {"health": "fine"}})
