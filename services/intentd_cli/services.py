"""The three services by name. Each is imported only when needed, which keeps a process small."""

from importlib import import_module

from intentd.deciding import Service
from intentd.metrics import SERVICES
from intentd.runtime.process import Builder


def builder(name: str) -> Builder:
    build: Builder = import_module(f"{_package(name)}.wiring").build
    return build


def service_types() -> list[type[Service]]:
    return [
        getattr(import_module(f"{_package(name)}.service"), name.title().replace("-", ""))
        for name in SERVICES
    ]


def _package(name: str) -> str:
    return f"intentd_{name.replace('-', '_')}"
