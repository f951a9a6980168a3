"""The three ways to give the pipeline its input, time and storage: replay (files), embedded (SQLite) and Kafka."""
