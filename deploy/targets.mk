DOCKER ?= docker
HELM ?= helm
DIST ?= dist
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' pyproject.toml)
# REGISTRY is a host and a path, such as registry.example.com/team.
IMAGE ?= $(if $(REGISTRY),$(REGISTRY)/)spanwatch
PLATFORMS ?= linux/amd64,linux/arm64

.PHONY: image chart publish publish-chart compose dashboards

# For this machine's architecture.
image:
	$(DOCKER) build --file deploy/Dockerfile --tag $(IMAGE):$(VERSION) .

# The packaged chart names its image, so it installs with no values.
chart:
	rm -rf $(DIST)/chart
	mkdir -p $(DIST)
	cp -R helm/spanwatch $(DIST)/chart
	sed 's|^  repository: spanwatch$$|  repository: $(IMAGE)|' helm/spanwatch/values.yaml > $(DIST)/chart/values.yaml
	$(HELM) package $(DIST)/chart --version $(VERSION) --app-version $(VERSION) --destination $(DIST)

PUSH_CHART = $(HELM) push $(DIST)/spanwatch-$(VERSION).tgz oci://$(REGISTRY)/charts

ifeq ($(REGISTRY),)
publish publish-chart:
	$(error say where to publish, as in: make publish REGISTRY=registry.example.com/team)
else
# The image goes first, so that no published chart names a missing one.
publish: chart
	$(DOCKER) buildx build --file deploy/Dockerfile --platform $(PLATFORMS) --tag $(IMAGE):$(VERSION) --push .
	$(PUSH_CHART)

publish-chart: chart
	$(PUSH_CHART)
endif

compose:
	$(DOCKER) compose --file deploy/compose/compose.yaml up --build

dashboards:
	$(PYTHON) -m deploy.grafana.generate
