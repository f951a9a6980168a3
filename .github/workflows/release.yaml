# Publishes the image and the chart for a tag such as v0.2.0. The repository needs the variable REGISTRY
# (a host and a path) and the secrets REGISTRY_USERNAME and REGISTRY_PASSWORD.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

concurrency: release

env:
  REGISTRY: ${{ vars.REGISTRY }}

jobs:
  # Each architecture is built and tried on its own hardware, and pushed under a tag of its own.
  image:
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      - name: Check the tag and the registry
        run: |
          : "${REGISTRY:?set the repository variable REGISTRY}"
          if ! grep --quiet --line-regexp --fixed-strings "version = \"${GITHUB_REF_NAME#v}\"" pyproject.toml; then
            echo "the tag $GITHUB_REF_NAME is not the version in pyproject.toml" >&2
            exit 1
          fi

      - name: Build
        run: make image

      - name: Run the demo in the image
        run: docker run --rm --read-only --tmpfs /tmp --cap-drop ALL "$REGISTRY/spanwatch:${GITHUB_REF_NAME#v}" demo

      - name: Push
        env:
          ARCH: ${{ matrix.arch }}
          USERNAME: ${{ secrets.REGISTRY_USERNAME }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          printenv PASSWORD | docker login "${REGISTRY%%/*}" --username "$USERNAME" --password-stdin
          image="$REGISTRY/spanwatch:${GITHUB_REF_NAME#v}"
          docker tag "$image" "$image-$ARCH"
          docker push "$image-$ARCH"

  publish:
    needs: image
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      - uses: azure/setup-helm@v5
        with:
          version: v4.2.0

      - name: Check the chart
        run: helm lint --strict helm/spanwatch

      - name: Publish
        env:
          USERNAME: ${{ secrets.REGISTRY_USERNAME }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          printenv PASSWORD | docker login "${REGISTRY%%/*}" --username "$USERNAME" --password-stdin
          printenv PASSWORD | helm registry login "${REGISTRY%%/*}" --username "$USERNAME" --password-stdin
          image="$REGISTRY/spanwatch:${GITHUB_REF_NAME#v}"
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
          make publish-chart
