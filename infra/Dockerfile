# One image for the driver, the Dask scheduler and workers, and the Prefect server, so their versions agree.
# From the repository's root: docker build -f infra/Dockerfile -t lsa-pipeline:local .
FROM python:3.14-slim AS packages
COPY . /source
RUN python -m venv /opt/lsa && /opt/lsa/bin/pip install --no-cache-dir \
    --constraint /source/constraints.txt "/source[azure,delta,encoders,gcs,iceberg,postgres]"

FROM python:3.14-slim
RUN useradd --uid 10001 --user-group --create-home lsa && install -d -o lsa /opt/models
COPY --from=packages /opt/lsa /opt/lsa
# Everything that is written goes under the home folder or /tmp, so the rest can be read-only.
ENV PATH=/opt/lsa/bin:$PATH \
    HOME=/home/lsa \
    PYTHONUNBUFFERED=1 \
    NUMBA_CACHE_DIR=/home/lsa/.cache/numba \
    PREFECT_SERVER_UI_STATIC_DIRECTORY=/tmp/prefect-ui \
    DO_NOT_TRACK=1 \
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY=false \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT=false \
    PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS=false
USER 10001:10001
WORKDIR /home/lsa
# Models to build into the image, by name and separated by spaces: --build-arg ENCODERS="owner/model"
ARG ENCODERS=""
ARG MODELS=${ENCODERS:+/opt/models}
ENV HF_HOME=${MODELS:-/home/lsa/.cache/huggingface}
RUN /opt/lsa/bin/python -c "import sys, lsa_pipeline.encoders as e; [*map(e.load_encoder, sys.argv[1:])]" $ENCODERS
CMD ["lsa", "--help"]
