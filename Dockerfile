FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
# Static, because worker pods run this binary inside the job's own image.
# It is copied out of target, so that a cache can be mounted there.
RUN cargo rustc --locked --release --bin kmr -- -C target-feature=+crt-static && cp target/release/kmr /kmr

FROM scratch
COPY --from=build /kmr /kmr
USER 65532:65532
ENTRYPOINT ["/kmr"]
