"""Tries each way out of its VM while it loads, and again in each call."""

import os
import socket
import ssl
import urllib.request

import fireworks_http

SITE = os.environ["SITE"]


def attempt(way):
    try:
        return way()
    except OSError as error:
        return type(error).__name__


def download():
    fireworks_http.download(SITE, "/tmp/file")
    with open("/tmp/file") as file:
        return file.read()


def try_all(when):
    trusting = ssl.create_default_context(cadata=os.environ["CERTIFICATE"])
    return {
        "module": attempt(download),
        "client": attempt(lambda: urllib.request.urlopen(SITE, context=trusting).read().decode()),
        "direct": attempt(lambda: socket.create_connection(("203.0.113.10", 8080)).close()),
        "name": attempt(lambda: socket.gethostbyname(f"{when}.public.test")),
    }


tried = {"loading": try_all("loading")}


def main(params):
    tried[params["when"]] = try_all(params["when"])
    return tried
