# The HTTP service alone.
#   docker build --file infra/service.Dockerfile --tag inkproof-service .
ARG BASE=python:3.11-slim-bookworm
FROM ${BASE}

ENV HF_HOME=/opt/huggingface HF_HUB_DISABLE_TELEMETRY=1 ORT_DISABLE_TELEMETRY=1 PYTHONUNBUFFERED=1

COPY constraints.txt infra/service.txt /src/
RUN pip install --no-cache-dir --constraint /src/constraints.txt --requirement /src/service.txt

COPY . /src
RUN pip install --no-cache-dir --no-deps /src \
    && python -c "from sigmodels.inference.imagenet import fetch_weights_file; fetch_weights_file()" \
    && chmod -R a+rX /opt/huggingface \
    && useradd --uid 10001 --home-dir /tmp --no-create-home inkproof

ENV HF_HUB_OFFLINE=1 HOME=/tmp
USER 10001:10001
CMD ["inkproof", "serve", "--host=0.0.0.0"]
