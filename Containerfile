# SPDX-License-Identifier: MIT
# The image holds the programs and what they load, and no shell. To build it, run "make image", or:
#     docker build --file Containerfile --tag cgperfd .
ARG BASE=debian:bookworm-slim

FROM $BASE AS build
COPY scripts/install-packages /source/scripts/
RUN /source/scripts/install-packages build image
COPY . /source
WORKDIR /source
# The source may have been built in its own tree, on another distribution.
RUN autoreconf --install --force && \
    CONFIG_SHELL=/bin/sh ./configure --quiet --prefix=/usr --sysconfdir=/etc --disable-shared && \
    make -s clean && make -s -j"$(nproc)" && make -s install-strip DESTDIR=/stage >/dev/null
RUN scripts/image-root /stage /image

FROM scratch
COPY --from=build /image /
LABEL org.opencontainers.image.title=cgperfd org.opencontainers.image.licenses=MIT
ENV PATH=/usr/sbin:/usr/bin
CMD ["cgperfd", "--host-root=/host"]
