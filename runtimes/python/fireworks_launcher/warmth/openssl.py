"""Parses the usual root certificates once, and gives them to each TLS context that loads the same bytes."""

import _imp
import ctypes
import os
import sys
from ctypes import c_char_p, c_int, c_ulong, c_void_p
from functools import wraps
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from ..clones.heap import set_on_extension_type

_USERS = frozenset(("_ssl", "_hashlib"))
# The flags with which OpenSSL itself loads its configuration: it may be missing or wrong.
_AS_AT_START = 0x32
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "BIO_free": (c_int, c_void_p),
    "BIO_new_mem_buf": (c_void_p, c_char_p, c_int),
    "CONF_modules_load_file": (c_int, c_char_p, c_char_p, c_ulong),
    "ERR_clear_error": (None,),
    "PEM_read_bio_X509_AUX": (c_void_p, c_void_p, c_void_p, c_void_p, c_void_p),
    "SSL_CTX_get_cert_store": (c_void_p, c_void_p),
    "SSL_CTX_set_default_verify_dir": (c_int, c_void_p),
    "SSL_CTX_set_default_verify_store": (c_int, c_void_p),
    "X509_STORE_add_cert": (c_int, c_void_p, c_void_p),
    "X509_get_default_cert_file": (c_char_p,),
    "getenv": (c_char_p, c_char_p),
}


def warm() -> None:
    # An interpreter that has `_ssl` built in does not show its OpenSSL.
    if (spec := find_spec("_ssl")) and spec.origin and spec.has_location:
        library = ctypes.PyDLL(spec.origin)
        if all(hasattr(library, name) for name in _SIGNATURES):
            _OpenSSL(library).install()


class _OpenSSL:
    def __init__(self, library: ctypes.PyDLL) -> None:
        for name, (result, *parameters) in _SIGNATURES.items():
            getattr(library, name).restype, getattr(library, name).argtypes = result, parameters
        self._c = library
        self._configuration = library.getenv(b"OPENSSL_CONF")
        files = [Path(os.fsdecode(library.X509_get_default_cert_file()))]
        if (certifi := find_spec("certifi")) and certifi.origin:
            files.append(Path(certifi.origin).with_name("cacert.pem"))
        texts = {file.read_bytes() for file in files if file.is_file()}
        # By the size of their file.
        self._bundles = {len(text): (text, self._parse(text)) for text in texts}

    def _parse(self, text: bytes) -> list[int]:
        source = self._c.BIO_new_mem_buf(text, len(text))
        certificates = list(iter(lambda: self._c.PEM_read_bio_X509_AUX(source, None, None, None), None))
        self._c.BIO_free(source)
        self._c.ERR_clear_error()
        return certificates if len(certificates) == text.count(b"-----BEGIN ") else []

    def install(self) -> None:
        real = _imp.exec_dynamic

        def execute(module: ModuleType) -> int:
            name = getattr(module, "__name__", None)
            if name in _USERS and sys.modules.keys().isdisjoint(_USERS - {name}):
                self._configure()
            status = real(module)
            if name == "_ssl":
                self._speed_up(module._SSLContext)
            return status

        # The `stacklevel` of a native module's warnings skips frames by this name.
        execute.__code__ = execute.__code__.replace(co_filename="<frozen importlib._bootstrap>")
        vars(_imp)["exec_dynamic"] = execute

    def _configure(self) -> None:
        """A new process would read its configuration now, and the action may have named another."""
        if (wanted := self._c.getenv(b"OPENSSL_CONF")) != self._configuration:
            self._configuration = wanted
            self._c.CONF_modules_load_file(None, None, _AS_AT_START)
            self._c.ERR_clear_error()

    def _speed_up(self, kind: Any) -> None:
        real_load, real_default = kind.load_verify_locations, kind.set_default_verify_paths

        @wraps(real_load)
        def load_verify_locations(context: object, /, *given: Any, **named: Any) -> None:
            places = dict(zip(("cafile", "capath", "cadata"), given, strict=False), **named)
            file = places.pop("cafile", None)
            only_a_file = type(file) is str and all(place is None for place in places.values())
            if not (only_a_file and isinstance(context, kind) and self._add(context, file)):
                real_load(context, *given, **named)

        @wraps(real_default)
        def set_default_verify_paths(context: object, /) -> None:
            file = self._c.getenv(b"SSL_CERT_FILE")
            if not (
                isinstance(context, kind) and file is None and self._add(context, self._c.X509_get_default_cert_file())
            ):
                real_default(context)
                return
            self._c.SSL_CTX_set_default_verify_dir(_native(context))
            self._c.SSL_CTX_set_default_verify_store(_native(context))
            self._c.ERR_clear_error()

        for method in (load_verify_locations, set_default_verify_paths):
            set_on_extension_type(kind, method.__name__, method)

    def _add(self, context: object, file: Any) -> bool:
        try:
            text, certificates = self._bundles.get(os.stat(file).st_size, (b"", []))
            if not certificates or Path(os.fsdecode(file)).read_bytes() != text:
                return False
        except (OSError, ValueError):
            return False
        store = self._c.SSL_CTX_get_cert_store(_native(context))
        return all(self._c.X509_STORE_add_cert(store, certificate) for certificate in certificates)


def _native(context: object) -> int | None:
    """Its `SSL_CTX`, which is its first field."""
    return c_void_p.from_address(id(context) + object.__basicsize__).value
