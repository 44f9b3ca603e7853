"""The library that the services share: events, the runtime, its adapters and the client."""
