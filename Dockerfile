FROM python:3.11-slim-bookworm AS build
RUN pip install --no-cache-dir uv==0.14.0
ENV UV_PROJECT_ENVIRONMENT=/opt/nextarm UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1 UV_PYTHON_DOWNLOADS=never
WORKDIR /source
# Dependencies first, so that a change of code reuses this layer.
COPY pyproject.toml uv.lock ./
RUN uv sync --locked --no-dev --no-install-project
COPY README.md ./
COPY app app
COPY bandit bandit
COPY nextarm nextarm
COPY solvers solvers
RUN uv sync --locked --no-dev --no-editable

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --create-home nextarm && install -d -o nextarm -m 700 /data
COPY --from=build /opt/nextarm /opt/nextarm
ENV PATH=/opt/nextarm/bin:$PATH NEXTARM_DATABASE_URL=sqlite:////data/nextarm.db
USER 10001
# Compiles the exact search, into this user's cache.
RUN python -m solvers.design.exact.kernels
VOLUME /data
EXPOSE 8000
# http.client, since urllib would send this to any proxy that the environment names.
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import http.client as web; server = web.HTTPConnection('127.0.0.1', 8000); server.request('GET', '/healthz'); exit(server.getresponse().status != 200)"]
# It refuses to start without a key: pass NEXTARM_ADMIN_KEY.
CMD ["nextarm", "serve", "--host", "0.0.0.0"]
