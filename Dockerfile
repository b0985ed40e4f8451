FROM python:3.12-slim

ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 NUMBA_CACHE_DIR=/var/cache/hinrec

# The CPU build of torch comes first, or pip would fetch gigabytes of GPU libraries.
RUN pip install torch --index-url https://download.pytorch.org/whl/cpu

COPY pyproject.toml README.md LICENSE /source/
COPY hinrec_stream /source/hinrec_stream
COPY streams /source/streams
RUN pip install /source \
    && rm -r /source \
    && useradd --create-home --uid 1000 hinrec \
    && install -d -o hinrec -m 700 /state /var/cache/hinrec

USER hinrec
WORKDIR /home/hinrec
# Compiles the hot loops into the image.
RUN python -m hinrec_stream.warmup

VOLUME /state
EXPOSE 8080
HEALTHCHECK --start-period=60s CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/health')"]
ENTRYPOINT ["hinrec"]
CMD ["run", "--state", "/state"]
