# From the repository's root:
#   docker build -f deploy/Dockerfile -t rag-monitor:0.1.0 .
#   docker build -f deploy/Dockerfile -t rag-monitor:0.1.0-offline --target offline .
ARG BASE=docker.io/library/python:3.11-slim-bookworm

FROM ${BASE} AS build
# Used only if pip's own configuration offers no CPU build of torch.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
ENV PATH=/opt/rag-monitor/bin:$PATH PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /source
COPY constraints.txt pyproject.toml ./
RUN python3 -m venv /opt/rag-monitor \
    && torch="$(grep '^torch==' constraints.txt)+cpu" \
    && { pip install -q --no-deps "$torch" 2>/dev/null || pip install -q --no-deps --index-url "$TORCH_INDEX" "$torch"; } \
    && python -c 'import tomllib; project = tomllib.load(open("pyproject.toml", "rb"))["project"]; extras = project["optional-dependencies"]; print(*project["dependencies"], *extras["aws"], *extras["entra"], *extras["google"], sep="\n")' > requirements.txt \
    && pip install -q --constraint constraints.txt --requirement requirements.txt \
    && rm -rf /opt/rag-monitor/lib/python*/site-packages/torch/include /opt/rag-monitor/lib/python*/site-packages/torch/test
COPY README.md ./
COPY monitor monitor
RUN pip install -q --no-deps . && cp -r monitor/demo/data /opt/rag-monitor/demo

FROM ${BASE} AS runtime
RUN useradd --uid 10001 --user-group --home-dir /tmp --no-create-home monitor \
    && install -d -o monitor -g monitor /data
COPY --from=build /opt/rag-monitor /opt/rag-monitor
# Only /data and /tmp are written to. Torch wants a cache folder even where the user id has no name.
ENV PATH=/opt/rag-monitor/bin:$PATH HOME=/tmp HF_HOME=/data/huggingface TORCHINDUCTOR_CACHE_DIR=/tmp/torch
WORKDIR /data
USER 10001:10001
EXPOSE 9464
ENTRYPOINT ["rag-monitor"]
CMD ["serve"]

FROM build AS models
# Hugging Face's own settings, for a mirror of the hub.
ARG HF_ENDPOINT=https://huggingface.co
ARG HF_HUB_DISABLE_XET=0
COPY deploy/bake_models.py deploy/models.yaml ./
RUN HF_HOME=/opt/huggingface python bake_models.py models.yaml && chmod -R a+rX /opt/huggingface/hub

# For clusters that cannot reach the hub: the models of deploy/models.yaml are inside.
FROM runtime AS offline
COPY --from=models /opt/huggingface/hub /opt/huggingface/hub
ENV HF_HUB_CACHE=/opt/huggingface/hub HF_HUB_OFFLINE=1

# Last, so that it is the default: models download into /data when first needed.
FROM runtime
