"""OTLP and its file forms, decoded into plain records. Nothing here knows about agents."""
