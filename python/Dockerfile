# The chart's default pythonImage, with what kmr would otherwise install for queries and Arrow steps.
# It is for clusters that can reach no package index. A test keeps the versions the same as kmr's own.
FROM python:3.13-slim
RUN python3 -m pip install --no-cache-dir --root-user-action ignore --only-binary :all: duckdb==2.0.1 pyarrow==27.0.0
USER 65532:65532
