# Any Debian-like image will do whose `python` is 3.14 and has `venv`.
ARG BASE=python:3.14-slim

FROM ${BASE} AS build
# For a mirror, or for a folder of wheels where there is no network.
ARG PIP_INDEX_URL
ARG PIP_FIND_LINKS
ARG PIP_NO_INDEX
ENV PATH=/opt/faceparts/bin:$PATH PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1

COPY deploy/requirements.txt /source/
RUN python -m venv /opt/faceparts \
    && pip install --no-compile --no-deps --only-binary=:all: -r /source/requirements.txt

COPY deploy/healthcheck.py /opt/faceparts/
COPY . /source
RUN pip install --no-compile --no-deps /source && pip check && sh /source/deploy/trim.sh

# Only a fresh start leaves behind what was trimmed from the base's own layers.
FROM scratch
COPY --from=build / /
ENV PATH=/opt/faceparts/bin:/usr/local/bin:/usr/bin:/bin LANG=C.UTF-8 FACEPARTS_HOST=0.0.0.0
USER 10001:10001
# Uploaded videos pass through here, so it must be writable when the root is not.
VOLUME /tmp
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["python", "/opt/faceparts/healthcheck.py"]
ENTRYPOINT ["faceparts"]
CMD ["serve"]
