apiVersion: v2
name: threadsmith
description: A self-hosted coding agent that a team talks to in Slack.
type: application
version: 0.1.0
appVersion: 0.1.0
# From this release on, user namespaces and procMount are on by default.
kubeVersion: ">=1.33.0-0"
