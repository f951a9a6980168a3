"""The core, without network, database or clock. Its stages, in order: otlp, extract, assembly, judging, alerts."""
