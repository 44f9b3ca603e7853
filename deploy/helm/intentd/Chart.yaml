apiVersion: v2
name: intentd
description: Turns a request for a risky fleet change into exactly one clear outcome.
type: application
version: 0.1.0
appVersion: 0.1.0
