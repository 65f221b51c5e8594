# From the repository's root: docker build --file deploy/Dockerfile --tag floeberg:0.1.0 .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --profile dist --locked --package floeberg

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --no-create-home floeberg \
    && install -d -o floeberg -g floeberg -m 0700 /var/lib/floeberg
COPY --from=build /source/target/dist/floeberg /usr/local/bin/floeberg
USER 10001:10001
ENV FLOEBERG_DATA=/var/lib/floeberg FLOEBERG_LISTEN=0.0.0.0:8181
VOLUME /var/lib/floeberg
EXPOSE 8181
ENTRYPOINT ["floeberg"]
CMD ["serve"]
