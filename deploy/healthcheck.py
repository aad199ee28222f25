"""The container's health check, which fails unless the service in it answers."""

import os
import sys
from http.client import HTTPConnection

service = HTTPConnection("127.0.0.1", int(os.environ.get("FACEPARTS_PORT") or 8000), timeout=4)
service.request("GET", "/healthz")
sys.exit(service.getresponse().status != 200)
