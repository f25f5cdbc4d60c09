# The pipeline's steps, the schedules and MLflow's server.
#   docker build --file infra/Dockerfile --tag inkproof .
ARG BASE=python:3.11-slim-bookworm
FROM ${BASE}

# Triton compiles a C module for each kernel.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ libarchive13 \
    && rm -rf /var/lib/apt/lists/*

ENV DO_NOT_TRACK=1 \
    FLWR_DISABLE_UPDATE_CHECK=1 \
    FLWR_TELEMETRY_ENABLED=0 \
    GX_ANALYTICS_ENABLED=false \
    HF_HOME=/opt/huggingface \
    HF_HUB_DISABLE_TELEMETRY=1 \
    MLFLOW_DISABLE_TELEMETRY=true \
    ORT_DISABLE_TELEMETRY=1 \
    PYTHONUNBUFFERED=1 \
    ZENML_ANALYTICS_OPT_IN=false
# GKE mounts the driver here, and leaves it to the image to look.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64:/usr/local/nvidia/lib \
    PATH=${PATH}:/usr/local/nvidia/bin

# The libraries come first, so that a change to Inkproof does not install them again.
COPY constraints.txt pyproject.toml /src/
RUN python -c "import tomllib; own = tomllib.load(open('/src/pyproject.toml', 'rb'))['project']; \
print(*own['dependencies'], *own['optional-dependencies']['cluster'], sep='\n')" > /src/libraries.txt \
    && pip install --no-cache-dir --constraint /src/constraints.txt --requirement /src/libraries.txt

COPY . /src
# Pods have a read-only root and write only to /tmp. ZenML's entry point needs /app to exist.
RUN pip install --no-cache-dir --no-deps /src \
    && python -c "from sigmodels.inference.imagenet import *; fetch_weights_file(); fetch_weights_file(MOBILENET)" \
    && chmod -R a+rX /opt/huggingface \
    && useradd --uid 10001 --home-dir /tmp --no-create-home inkproof \
    && mkdir -p /app

ENV HF_HUB_OFFLINE=1 HOME=/tmp
WORKDIR /app
USER 10001:10001
CMD ["inkproof", "--help"]
