#!/bin/sh
# The last step of the Dockerfile: removes from the image all that serving never uses.
set -eu
test "$0" = /source/deploy/trim.sh # anywhere else it would wreck the system

packages=$(python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
standard=$(python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')

pip uninstall --quiet --yes pip setuptools pyyaml watchfiles # the last two are uvicorn's options
cd "$packages"
rm -rf onnxruntime/capi/libonnxruntime.so* # for C programs: the Python module holds its own copy
rm -rf onnxruntime/quantization onnxruntime/tools onnxruntime/transformers
rm -f numpy/_core/_simd.*.so
find numpy -name tests -prune -exec rm -rf {} +
find . -type f -regex '.*\.\(a\|c\|h\|pxd\|pyi\|pyx\)' -delete

cd "$standard"
rm -rf config-* ensurepip idlelib lib2to3 pydoc_data site-packages test tkinter
find . -name __pycache__ -prune -exec rm -rf {} +

# Licences stay, and so does dpkg's list of packages, which vulnerability scanners read.
cd /
find usr/share/doc ! -type d ! -name copyright -delete
rm -rf usr/share/info usr/share/locale usr/share/man usr/share/python-wheels usr/local/include
rm -rf usr/bin/perl* usr/lib/*/perl* usr/lib/*/libperl* usr/share/perl* usr/lib/*/gconv
rm -rf usr/bin/apt* usr/lib/apt usr/lib/*/libapt* var/cache var/lib/apt var/lib/dpkg/info var/log
find usr/sbin ! -type d ! -name ldconfig -delete
rm -rf source

# Shows that nothing needed is gone, and compiles the modules that a start reads and no others.
python -c '
import http.client, faceparts.cli, faceparts.web.server, faceparts.web.supervisor
from faceparts.settings import Settings
from faceparts.web.app import create_app
from faceparts.web.worker import Worker
Worker(create_app(Settings()), Settings())'
