FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
# Static, because the image has no C library.
RUN cargo rustc --locked --release --example native -- -C target-feature=+crt-static \
  && cp target/release/examples/native /kmr

FROM scratch
# Worker pods start /kmr.
COPY --from=build /kmr /kmr
USER 65532:65532
