# From the project's root: docker build -f deploy/Dockerfile -t bigalign:0.3.0 .
FROM python:3.13-slim
COPY pyproject.toml README.md LICENSE /source/
COPY bigalign /source/bigalign
RUN pip install --no-cache-dir "/source[s3,lance,delta,search]" && rm -r /source \
    && useradd --create-home --uid 1000 bigalign
USER 1000
WORKDIR /home/bigalign
CMD ["bigalign", "--help"]
