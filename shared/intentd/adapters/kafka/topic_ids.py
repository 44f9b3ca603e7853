"""Asks for topics' ids. They came with version 10 of the Metadata request, and aiokafka stops at 5."""

from collections.abc import Sequence
from typing import Any

from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.types import Boolean, CompactArray, CompactString, Int16, Int32, Int64, Schema

_METADATA, _VERSION = 3, 10
_NO_ID = (0, 0)
_Text, _Uuid, _Brokers = CompactString("utf-8"), Schema(("high", Int64), ("low", Int64)), CompactArray(Int32)


def _fields(**types: Any) -> Any:
    return Schema(*types.items(), tagged_fields=())


class _Answer(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = _METADATA, _VERSION
    _PARTITION = _fields(
        error=Int16,
        number=Int32,
        leader=Int32,
        epoch=Int32,
        replicas=_Brokers,
        isr=_Brokers,
        offline=_Brokers,
    )
    _TOPIC = _fields(
        error=Int16, name=_Text, id=_Uuid, internal=Boolean, partitions=CompactArray(_PARTITION), rights=Int32
    )
    SCHEMA = _fields(
        throttle_time_ms=Int32,
        brokers=CompactArray(_fields(id=Int32, host=_Text, port=Int32, rack=_Text)),
        cluster_id=_Text,
        controller=Int32,
        topics=CompactArray(_TOPIC),
        rights=Int32,
    )


class _Question(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, RESPONSE_TYPE = _METADATA, _VERSION, _Answer
    SCHEMA = _fields(
        topics=CompactArray(_fields(id=_Uuid, name=_Text)),
        create_missing=Boolean,
        with_cluster_rights=Boolean,
        with_topic_rights=Boolean,
    )


class _TopicIdsRequest(Request[_Question]):  # type: ignore[misc]
    API_KEY = _METADATA

    def __init__(self, topics: Sequence[str]) -> None:
        self._topics = topics

    def build(self, request_struct_class: Any) -> Any:
        return request_struct_class([(_NO_ID, topic) for topic in self._topics], False, False, False)


async def fetch_topic_ids(admin: Any, topics: Sequence[str]) -> dict[str, str]:
    try:
        answer = await admin._send_request(_TopicIdsRequest(topics))
    except NotImplementedError:  # A broker from before Kafka 2.8.
        return {}
    return {
        name: _Uuid.encode(id).hex() for error, name, id, *_ in answer.topics if not error and id != _NO_ID
    }
