# Tensormill for the pods of `tensormill launch --kubernetes`. From the repository's root:
#
#   docker build -f deploy/Dockerfile -t tensormill .
#
# Then make an image of your own from it, with your program under /app. For the model server alone, with no Python:
#
#   docker build -f deploy/Dockerfile --target serving -t tensormill-serving .

FROM debian:12-slim AS build
RUN apt-get update && apt-get install -y --no-install-recommends make
WORKDIR /source
COPY . .
RUN make .venv/created
RUN python3 -m venv /opt/tensormill && CC=clang-19 CXX=clang++-19 LDFLAGS=-fuse-ld=lld-19 /opt/tensormill/bin/pip install .
RUN deploy/list_packages.sh /opt/tensormill > /packages
RUN mkdir /server && cd /opt/tensormill/lib/python3*/site-packages/tensormill \
    && cp tensormill_model_server libtensormill*.so /server

FROM debian:12-slim AS serving
COPY --from=build /packages /tmp/packages
RUN apt-get update \
    && xargs -a /tmp/packages apt-get install -y --no-install-recommends \
    && rm -rf /var/lib/apt/lists/* /tmp/packages \
    && useradd --uid 65532 --create-home tensormill \
    && ln -s /opt/tensormill/tensormill_model_server /usr/bin/tensormill_model_server \
    && ln -s /opt/tensormill/tensormill_model_server /usr/bin/tensorflow_model_server
COPY --from=build /server /opt/tensormill
COPY deploy/serving/entrypoint.sh /usr/bin/tf_serving_entrypoint.sh
ENV MODEL_BASE_PATH=/models MODEL_NAME=model
EXPOSE 8500 8501
USER 65532
ENTRYPOINT ["/usr/bin/tf_serving_entrypoint.sh"]

FROM debian:12-slim
COPY --from=build /packages /tmp/packages
RUN apt-get update \
    && xargs -a /tmp/packages apt-get install -y --no-install-recommends python3 \
    && rm -rf /var/lib/apt/lists/* /tmp/packages \
    && useradd --uid 65532 --create-home --home-dir /app tensormill
COPY --from=build /opt/tensormill /opt/tensormill
ENV PATH=/opt/tensormill/bin:$PATH
USER 65532
WORKDIR /app
ENTRYPOINT ["tensormill"]
CMD ["--help"]
