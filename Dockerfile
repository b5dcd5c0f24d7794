FROM python:3.14-slim-trixie AS build
WORKDIR /src
COPY pyproject.toml README.md ./
COPY model_store model_store
COPY service service
# The image is read-only and could not cache bytecode, so what pip compiles is kept.
RUN python -m venv /opt/facealign \
    && /opt/facealign/bin/pip install --no-cache-dir . \
    && /opt/facealign/bin/pip uninstall --yes pip

FROM python:3.14-slim-trixie
COPY --from=build /opt/facealign /opt/facealign
RUN install -d -o 10001 -g 10001 -m 0700 /scratch
ENV PATH=/opt/facealign/bin:$PATH TMPDIR=/scratch
USER 10001:10001
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=20s \
    CMD ["python", "-ISc", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/health/ready'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["facealign"]
# Every interface of the container. What the world can reach is set where the port is published.
CMD ["serve", "--host", "0.0.0.0", "--port", "8000"]
