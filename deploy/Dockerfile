# Build from the repository's root: docker build --file deploy/Dockerfile .
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
WORKDIR /src

# The dependencies get a layer of their own, since they seldom change.
# Faust has no wheel for arm64. Built without Cython it is plain Python, so both architectures get the same code.
COPY pyproject.toml constraints.txt deploy/requirements.py ./
RUN python3 -m venv /opt/spanwatch \
 && python3 requirements.py > requirements.txt \
 && NO_CYTHON=1 /opt/spanwatch/bin/python -m pip install --no-cache-dir \
      --only-binary :all: --no-binary faust-streaming \
      --constraint constraints.txt --requirement requirements.txt

COPY README.md LICENSE ./
COPY docs/runbook.md docs/
COPY rules rules
COPY detectors detectors
COPY daemon daemon
RUN /opt/spanwatch/bin/python -m pip install --no-cache-dir --no-deps . \
 && /opt/spanwatch/bin/python -m pip check

FROM ${BASE}
LABEL org.opencontainers.image.title="spanwatch" org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /opt/spanwatch /opt/spanwatch
# A new Docker volume takes its owner from this directory.
RUN install --directory --owner 65532 --group 65532 /var/lib/spanwatch
ENV PATH=/opt/spanwatch/bin:$PATH \
    HOME=/tmp \
    PYTHONUNBUFFERED=1 \
    SPANWATCH_DATA_DIR=/var/lib/spanwatch \
    SPANWATCH_OTLP_GRPC_ADDRESS=0.0.0.0:4317 \
    SPANWATCH_OTLP_HTTP_ADDRESS=0.0.0.0:4318 \
    SPANWATCH_WEB_ADDRESS=0.0.0.0:9464
# A number, since Kubernetes cannot tell from a name that the user is not root.
USER 65532:65532
EXPOSE 4317 4318 9464
ENTRYPOINT ["spanwatch"]
CMD ["serve"]
