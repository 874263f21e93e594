# The last stage is a base for your operator's image:
#
#   docker build -t sharded-reconciler .
#
#   FROM sharded-reconciler
#   COPY website.py .
#   CMD ["run", "website.py"]

FROM python:3.13-slim AS wheel
WORKDIR /source
COPY pyproject.toml setup.cfg README.md ./
COPY reconciler reconciler
COPY workers workers
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /wheel .

FROM python:3.13-slim AS runtime
RUN --mount=from=wheel,source=/wheel,target=/wheel pip install --no-cache-dir /wheel/*.whl \
    && useradd --uid 65532 --user-group --create-home operator-user
WORKDIR /app
# A number, since the kubelet cannot tell whether a named user is root.
USER 65532:65532
ENTRYPOINT ["reconciler"]

# What docker-compose.yml runs.
FROM runtime AS playground
USER root
# A new volume takes its owner from the folder that it is mounted on.
RUN install -d -o 65532 -g 65532 /cluster /cache
USER 65532:65532
COPY examples examples
COPY harness harness

FROM runtime
