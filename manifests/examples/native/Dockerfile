FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo rustc --locked --release --example native -- -C target-feature=+crt-static

FROM scratch
# Worker pods start /kmr.
COPY --from=build /src/target/release/examples/native /kmr
USER 65532:65532
