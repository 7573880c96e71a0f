FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry,sharing=locked \
    --mount=type=cache,target=/source/target,sharing=locked \
    cargo build --release --locked --bin interlock && cp target/release/interlock /interlock

FROM debian:bookworm-slim
# curl is for health checks. A volume that is mounted at /secrets or /callers takes that folder's owner.
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates curl && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home interlock && install -d -o interlock /secrets /callers
COPY --from=build /interlock /usr/local/bin/interlock
USER 10001
WORKDIR /home/interlock
ENV INTERLOCK_LOG_FORMAT=json
EXPOSE 7420
ENTRYPOINT ["interlock"]
