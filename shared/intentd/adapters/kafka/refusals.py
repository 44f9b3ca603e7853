"""Tells a refusal of our credentials or rights from an outage, and says what to change."""

import asyncio
import ssl
from collections.abc import Mapping
from typing import Any

from aiokafka import errors
from aiokafka.conn import collect_hosts, create_conn

from intentd.settings import Settings

_ACLS = "Grant the Kafka ACLs that docs/security.md lists."


def refusal(error: BaseException, settings: Settings) -> str | None:
    username, mechanism = settings.kafka_sasl_username, settings.kafka_sasl_mechanism
    user = f"user {username}" if username else "this client"
    match error:
        case errors.SaslAuthenticationFailed():
            return (
                f"it refused the {mechanism} password of {user}. "
                "Check INTENTD_KAFKA_SASL_USERNAME and INTENTD_KAFKA_SASL_PASSWORD."
            )
        case errors.UnsupportedSaslMechanismError():
            return f"it doesn't offer {mechanism}. Check INTENTD_KAFKA_SASL_MECHANISM."
        case errors.IllegalSaslStateError():
            return "this listener doesn't use SASL. Check INTENTD_KAFKA_SECURITY_PROTOCOL."
        case ssl.SSLCertVerificationError():
            return (
                f"its certificate is not trusted ({error.verify_message}). "
                "Check INTENTD_KAFKA_SSL_CA_FILE, and that the certificate names this host."
            )
        case errors.TopicAuthorizationFailedError():
            return f"{user} lacks a right on topic {_named(error)}. {_ACLS}"
        case errors.GroupAuthorizationFailedError():
            return f"{user} lacks a right on group {_named(error)}. {_ACLS}"
        case errors.ClusterAuthorizationFailedError():
            # What a producer hears, before it has named a topic, if it may write to none.
            return f"{user} may not write to any topic. {_ACLS}"
    return None


async def why_no_connection(options: Mapping[str, Any], settings: Settings) -> BaseException:
    """aiokafka only logs why it could not bootstrap, so connect once more to find out."""
    security = {name: value for name, value in options.items() if name != "bootstrap_servers"}

    async def attempt(host: str, port: int) -> None:
        (await create_conn(host, port, **security)).close()

    hosts = collect_hosts(settings.kafka_bootstrap, randomize=False)
    results = await asyncio.gather(*(attempt(host, port) for host, port, _ in hosts), return_exceptions=True)
    for result in results:
        if result and refusal(result, settings):
            return result
    first = results[0]
    if isinstance(first, OSError) and not isinstance(first, ssl.SSLError | ConnectionResetError):
        return first
    return ConnectionError(
        "it closed the connection. If it is up, check that its listener takes "
        f"INTENTD_KAFKA_SECURITY_PROTOCOL={settings.kafka_security_protocol}, and whether it needs a client "
        "certificate."
    )


def _named(error: Exception) -> str:
    """aiokafka gives a name, a set of names, or a sentence that ends with the name."""
    given = error.args[0] if error.args else ""
    return ", ".join(sorted(given)) if isinstance(given, set) else str(given).rpartition(" ")[2]
