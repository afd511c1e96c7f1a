FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
# Static, because worker pods run this binary inside the job's own image.
RUN cargo rustc --locked --release --bin kmr -- -C target-feature=+crt-static

FROM scratch
COPY --from=build /src/target/release/kmr /kmr
USER 65532:65532
ENTRYPOINT ["/kmr"]
