FROM python:3.13-slim

# cuda12 runs on NVIDIA drivers from 525, and cuda13 on those from 580. Without a GPU, either runs on the CPU.
ARG CUDA=cuda12
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility PATH=/opt/gpuseg/bin:$PATH

# The GDAL in rasterio's wheel links to the system's Expat.
RUN apt-get update && apt-get install -y --no-install-recommends libexpat1 && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml README.md LICENSE docker/sitecustomize.py /src/
COPY gpuseg /src/gpuseg
COPY kernels /src/kernels
RUN python -m venv /opt/gpuseg \
    && /opt/gpuseg/bin/pip install --no-cache-dir "/src[${CUDA},bio,cloud,cluster,geo]" \
    && cp /src/sitecustomize.py /opt/gpuseg/lib/python3.*/site-packages/
RUN gpuseg warmup --backend cpu

RUN useradd --uid 10001 gpuseg && install -d -m 1777 /data
USER 10001
WORKDIR /data
ENTRYPOINT ["gpuseg"]
