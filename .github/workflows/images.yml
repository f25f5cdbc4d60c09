name: Images

on:
  pull_request:
    paths: [infra/**, constraints.txt, pyproject.toml, .dockerignore]
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        file: [infra/Dockerfile, infra/service.Dockerfile]
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: docker build --file "$FILE" --tag built .
        env:
          FILE: ${{ matrix.file }}
      - name: Verify with no network and a read-only root
        run: >-
          docker run --rm --read-only --network none --tmpfs /tmp --volume "$PWD/examples:/examples:ro"
          built sh -c 'inkproof verify /examples/genuine.png $(printf -- "--reference=%s " /examples/reference-*)'
