# One image for every role. PyPI's torch uses a GPU where the container has one, and the CPU elsewhere.
# Build from the project's root: docker build -f docker/Dockerfile -t scenesweep:0.1.0 .
FROM python:3.14.8-slim-bookworm

# torch.compile needs a C compiler at run time. KubeRay's probes use wget.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends 'g++=4:12.*' 'wget=1.21.*' \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/scenesweep
COPY constraints.txt pyproject.toml README.md ./
COPY analysis analysis
COPY asc asc
COPY sweeps sweeps
COPY trainables trainables
# The file in the home folder keeps a Ray head that KubeRay starts from asking cloud metadata services where it runs.
RUN pip install --no-cache-dir --constraint constraints.txt '.[cluster]' \
    && useradd --create-home --uid 1000 scenesweep \
    && echo '{}' > /home/scenesweep/ray_bootstrap_config.yaml \
    && install --directory --owner scenesweep /workspace

# GKE mounts the GPU's driver under /usr/local/nvidia. An empty grpc_proxy keeps Ray's own traffic from any proxy.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    PATH=$PATH:/usr/local/nvidia/bin \
    grpc_proxy="" \
    RAY_AUTH_MODE=token \
    RAY_USAGE_STATS_ENABLED=0 \
    MLFLOW_DISABLE_TELEMETRY=true \
    MLFLOW_MODEL_CATALOG_URI="" \
    MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false
USER 1000
WORKDIR /workspace
CMD ["scenesweep", "--help"]
