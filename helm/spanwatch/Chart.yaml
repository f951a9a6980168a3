apiVersion: v2
name: spanwatch
description: Streaming alerts for AI agents that fail without crashing, from their OpenTelemetry spans
type: application
version: 0.2.0
appVersion: "0.2.0"
kubeVersion: ">=1.25.0-0"
keywords: [agents, alerting, opentelemetry]
