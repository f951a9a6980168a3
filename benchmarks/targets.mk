.PHONY: detection false-pages bench soak fuzz kafka-faults kafka-backlog

bench: install
	$(BIN)/python -m benchmarks.speed $(if $(AGAINST),--against $(AGAINST))

soak: install
	$(BIN)/python -m benchmarks.soak

kafka-faults: install
	$(BIN)/python -m benchmarks.kafka_faults

kafka-backlog: install
	$(BIN)/python -m benchmarks.kafka_backlog

FUZZ_SECONDS ?= 120

fuzz: install
	$(BIN)/pip install --quiet --disable-pip-version-check atheris
	for target in protobuf json files dialects rules rule-values; do \
		$(BIN)/python -m benchmarks.fuzz $$target -max_total_time=$(FUZZ_SECONDS) || exit; \
	done

false-pages: install
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m benchmarks.detection --suite budget

detection: install
	for suite in lab live; do \
		$(BIN)/python -m benchmarks.detection --suite $$suite $(if $(CORPUS),--corpus $(CORPUS)) || exit; \
	done
