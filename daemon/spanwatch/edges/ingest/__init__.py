"""The OTLP receivers: HTTP and gRPC in, steps out to an intake."""
