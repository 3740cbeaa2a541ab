# Trixie, since orjson's wheels need glibc 2.39.
FROM python:3.15-slim-trixie

WORKDIR /src
COPY pyproject.toml uv.lock README.md ./
COPY app app
COPY migrations migrations
RUN python3 -m venv /src/.uv \
    && /src/.uv/bin/pip install --quiet --no-cache-dir uv \
    && UV_PROJECT_ENVIRONMENT=/opt/predilect /src/.uv/bin/uv sync --python python3 \
        --frozen --no-dev --no-editable --no-cache --compile-bytecode \
    && rm -r /src/.uv \
    && install -d -o 10001 -g 10001 /data

# The default SQLite file and the compiled kernels both live in the volume.
ENV PATH=/opt/predilect/bin:$PATH HOME=/data
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --start-period=120s \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/ready')"]
CMD ["predilect", "serve", "--host", "0.0.0.0"]
