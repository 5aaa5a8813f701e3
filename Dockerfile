FROM docker.io/library/debian:bookworm-slim AS build
WORKDIR /source
COPY scripts/install-packages scripts/
COPY scripts/packages/build scripts/packages/
RUN scripts/install-packages build

COPY CMakeLists.txt ./
COPY cmake cmake
COPY common common
COPY proto proto
COPY client client
COPY server server
RUN --mount=type=cache,target=/root/.cache/ccache \
    cmake -S . -B build -G Ninja -DVITERBI_TESTS=OFF \
 && cmake --build build --parallel "$(nproc)" --target viterbi-server viterbi \
 && cmake --install build --component programs --prefix /out --strip
# The packages that own the libraries which the programs load.
RUN objdump -p /out/bin/* | awk '$1 == "NEEDED" { print "*/" $2 }' | sort -u >/tmp/libraries \
 && xargs dpkg --search </tmp/libraries >/tmp/owners \
 && cut -d: -f1 /tmp/owners | sort -u >/out/packages


FROM docker.io/library/debian:bookworm-slim
COPY --from=build /out/packages /tmp/
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive xargs apt-get install -y --no-install-recommends </tmp/packages \
 && apt-get clean \
 && rm -rf /var/lib/apt/lists/* /tmp/packages \
 && useradd --uid 10001 --user-group --home-dir /data --shell /usr/sbin/nologin viterbi \
 && install -d -o viterbi -g viterbi /data
COPY --from=build /out/bin/ /usr/local/bin/
COPY deploy/healthcheck /usr/local/bin/

# On this address the server refuses to start until it is given tokens or a client CA.
ENV VITERBI_LISTEN=0.0.0.0:50051 \
    VITERBI_STORE=/data/viterbi.db
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 50051
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["healthcheck"]
ENTRYPOINT ["viterbi-server"]
