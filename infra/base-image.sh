#!/bin/sh
# Makes the image localhost/inkproof-base from Debian's packages, to stand in for
# python:3.11-slim-bookworm where no image registry is in reach. It needs root.
set -eu
container=$(buildah from scratch)
root=$(buildah mount "$container")
debootstrap --variant=minbase --include=ca-certificates,python3-dev,python3-venv bookworm "$root"
chroot "$root" python3 -m venv /opt/python
buildah config --env PATH=/opt/python/bin:/usr/local/bin:/usr/sbin:/usr/bin --env LANG=C.UTF-8 "$container"
buildah commit --rm "$container" localhost/inkproof-base
