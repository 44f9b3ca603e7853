"""Reaching the API server: credentials, time limits, and one kind of error."""

import asyncio
from collections.abc import AsyncIterable, Awaitable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Protocol, TypeVar

import httpx2
import lightkube
import msgspec
import yaml
from lightkube.models.meta_v1 import ObjectMeta, Status

from intentd_recovery_executor.config import ConfigError, KubernetesCluster
from intentd_recovery_executor.runners.protocol import RunnerUnreachable

PAGE_SIZE = 250
_CALL_SECONDS = 10
LIST_SECONDS = 60  # for all pages together; each also has a call's limit

_T = TypeVar("_T")


class _Stored(Protocol):
    @property
    def metadata(self) -> ObjectMeta | None: ...


class Refused(RunnerUnreachable):
    """The API server answered with an error."""

    def __init__(self, doing: str, status: Status) -> None:
        super().__init__(f"can't {doing}: {status.message}")
        self.status = status


def connect(cluster: str, config: KubernetesCluster) -> lightkube.AsyncClient:
    """Use only the credentials that the config names. Whatever ~/.kube/config points at is never drained."""
    try:
        if config.kubeconfig:
            credentials = lightkube.KubeConfig.from_file(config.kubeconfig).get(config.context)
        else:
            credentials = lightkube.KubeConfig.from_service_account().get()
        return lightkube.AsyncClient(
            credentials,
            namespace=config.namespace,
            timeout=httpx2.Timeout(_CALL_SECONDS),
            field_manager="intentd",
            trust_env=False,  # a proxy that is set for the update graph is no way to the API server
        )
    except Exception as error:  # lightkube doesn't check the file, so a malformed one can raise anything
        # A YAML error quotes the file, tokens included.
        cause = "not valid YAML" if isinstance(error, yaml.YAMLError) else f"{type(error).__name__}: {error}"
        source = f"kubeconfig {config.kubeconfig}" if config.kubeconfig else "the pod's service account"
        raise ConfigError(
            f"cluster {cluster} can't use {source} ({cause}); set its kubeconfig and context to working ones"
        ) from None


@contextmanager
def reaching(doing: str) -> Iterator[None]:
    try:
        yield
    except lightkube.ApiError as error:
        raise Refused(doing, error.status) from error
    except (TimeoutError, httpx2.TimeoutException) as error:
        raise RunnerUnreachable(f"can't {doing}: the API server didn't answer in time") from error
    except (httpx2.HTTPError, lightkube.ConfigError, msgspec.DecodeError, OSError) as error:
        raise RunnerUnreachable(f"can't {doing}: {str(error) or type(error).__name__}") from error


async def call(doing: str, request: Awaitable[_T]) -> _T:
    with reaching(doing):
        async with asyncio.timeout(_CALL_SECONDS):
            return await request


async def call_if_there(doing: str, request: Awaitable[_T]) -> _T | None:
    """Give None only on the API server's own word. A proxy's 404 doesn't say that the object is gone."""
    try:
        return await call(doing, request)
    except Refused as refusal:
        if refusal.status.code == HTTPStatus.NOT_FOUND and refusal.status.reason == "NotFound":
            return None
        raise


async def collect(doing: str, pages: AsyncIterable[_T]) -> list[_T]:
    with reaching(doing):
        async with asyncio.timeout(LIST_SECONDS):
            return [item async for item in pages]


def metadata(resource: _Stored) -> ObjectMeta:
    """The models make it optional, but whatever the server sends has it."""
    return resource.metadata or ObjectMeta()


def name(resource: _Stored) -> str:
    return metadata(resource).name or ""
