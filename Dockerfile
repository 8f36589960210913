FROM python:3.13-slim

# cuda12 runs on NVIDIA drivers from 525, and cuda13 on those from 580. Without a GPU, either runs on the CPU.
ARG CUDA=cuda12
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility

# The GDAL in rasterio's wheel links to the system's Expat.
RUN apt-get update && apt-get install -y --no-install-recommends libexpat1 && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml README.md LICENSE /src/
COPY gpuseg /src/gpuseg
COPY kernels /src/kernels
RUN python -m venv /opt/gpuseg && /opt/gpuseg/bin/pip install --no-cache-dir "/src[${CUDA},bio,cluster,geo]"

COPY --chmod=755 <<'EOF' /usr/local/bin/gpuseg
#!/bin/sh
set -e
# Any user gets a home that can be written, even under a read-only root.
HOME=$(mktemp -d 2>/dev/null || mktemp -d -p /dev/shm)
export HOME TMPDIR="$HOME"
# Code for a family of processors, since that for the one which built the image would serve no other.
if grep -qw avx2 /proc/cpuinfo; then
    export NUMBA_CPU_NAME=x86-64-v3 NUMBA_CPU_FEATURES=""
fi
exec "/opt/gpuseg/bin/$(basename "$0")" "$@"
EOF
RUN ln -s gpuseg /usr/local/bin/dask && gpuseg warmup --backend cpu

RUN useradd --uid 10001 gpuseg && install -d -m 1777 /data
USER 10001
WORKDIR /data
ENTRYPOINT ["gpuseg"]
