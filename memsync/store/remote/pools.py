"""Connections to an http server, with the proxy and certificates that git would use."""

import ipaddress
import os
import ssl
import sys
from collections.abc import Mapping
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

import urllib3

from memsync.store.remote.address import Address, parse_address
from memsync.store.remote.credentials import basic
from memsync.store.remote.failures import Fault
from memsync.store.remote.gitconfig import GitConfig, is_true

PROXY_REMEDY = "Correct http.proxy or HTTPS_PROXY, or name the host in NO_PROXY, then run `memsync sync`."
_TLS_VERSIONS = {"tlsv1.3": ssl.TLSVersion.TLSv1_3}  # Python allows nothing below 1.2.
_MACOS_ROOTS = "/etc/ssl/cert.pem"


def _first(environ: Mapping[str, str], *names: str) -> str:
    return next((environ[name] for name in names if environ.get(name)), "")


def _is_exempt(address: Address, no_proxy: str) -> bool:
    host = address.host.lower()
    for entry in no_proxy.lower().replace(",", " ").split():
        name = entry.removesuffix(f":{address.origin[2]}").lstrip("*.").strip("[]")
        if entry == "*" or f".{host}".endswith(f".{name}"):
            return True
        with suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(name, strict=False):
                return True
    return False


def proxy_for(address: Address, environ: Mapping[str, str], config: GitConfig) -> Address | None:
    """The proxy that leads to an address. An empty `http.proxy` turns the environment's off."""
    variable = f"{address.scheme}_proxy"
    url = config.http("proxy", address)
    if url is None:
        url = _first(environ, variable, variable.upper(), "all_proxy", "ALL_PROXY")
    if not url or _is_exempt(address, _first(environ, "no_proxy", "NO_PROXY")):
        return None
    proxy = parse_address(url if "://" in url else f"http://{url}")
    if proxy is None or not proxy.scheme.startswith(("http", "socks")):
        raise Fault("proxy", "the proxy's address is malformed", PROXY_REMEDY)
    return proxy if proxy.port or proxy.scheme == "https" else proxy._replace(port=1080)


def _tls_context(address: Address, environ: Mapping[str, str], config: GitConfig, *, proxy: bool) -> ssl.SSLContext:
    def setting(key: str, variable: str) -> str:
        return environ.get(variable) or config.http(key, address) or ""

    def path(key: str, variable: str) -> str:
        own = setting(f"proxy{key}", variable.replace("GIT_", "GIT_PROXY_")) if proxy else ""
        return config.expand(own or setting(key, variable))

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # As for git, the server's own certificate will do as a CA.
    file = path("sslcainfo", "GIT_SSL_CAINFO") or _first(environ, "CURL_CA_BUNDLE", "SSL_CERT_FILE")
    folder = path("sslcapath", "GIT_SSL_CAPATH") or environ.get("SSL_CERT_DIR")
    # With this backend git trusts Windows' own certificates, though the file is set by its installer.
    windows = config.http("sslbackend", address) == "schannel"
    own, key = path("sslcert", "GIT_SSL_CERT"), path("sslkey", "GIT_SSL_KEY")
    reading, verify = file or folder, config.http("sslverify", address)
    context.minimum_version = _TLS_VERSIONS.get(setting("sslversion", "GIT_SSL_VERSION"), context.minimum_version)
    try:
        if "GIT_SSL_NO_VERIFY" in environ or (verify is not None and not is_true(verify)):
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        elif file or folder:
            context.load_verify_locations(file or None, folder or None)
        if windows or not file:
            context.load_default_certs()
            if sys.platform == "darwin" and os.path.exists(_MACOS_ROOTS):  # python.org's Python has none.
                context.load_verify_locations(_MACOS_ROOTS)
        if reading := own:
            context.load_cert_chain(own, key or None, password="")  # Without one, OpenSSL would prompt.
        if ciphers := setting("sslcipherlist", "GIT_SSL_CIPHER_LIST"):
            reading = "http.sslCipherList"
            context.set_ciphers(ciphers)
    except OSError as error:
        remedy = "Correct that setting (a key must have no passphrase), then run `memsync sync`."
        raise Fault("certificate", f"{reading} cannot be used: {error.strerror or error}", remedy) from error
    return context


def open_pool(
    address: Address, proxy: Address | None, environ: Mapping[str, str], config: GitConfig
) -> urllib3.PoolManager:
    """Connections for one address."""
    context = _tls_context(address, environ, config, proxy=False) if address.scheme == "https" else None
    tls = {"ssl_context": context, "cert_reqs": context.verify_mode} if context else {}
    options: dict[str, Any] = {"retries": False, **tls}
    if proxy is None:
        return urllib3.PoolManager(**options)
    if proxy.scheme.startswith("socks"):
        if not find_spec("socks"):
            remedy = "Install PySocks beside memsync, or use an http proxy; then run `memsync sync`."
            raise Fault("proxy", "a SOCKS proxy needs PySocks", remedy)
        from urllib3.contrib.socks import SOCKSProxyManager

        return SOCKSProxyManager(proxy.url, proxy.user or None, proxy.password, **options)
    headers = {"Proxy-Authorization": f"Basic {basic(proxy.user, proxy.password or '')}"} if proxy.user else {}
    if proxy.scheme == "https":
        options["proxy_ssl_context"] = _tls_context(address, environ, config, proxy=True)
    return urllib3.ProxyManager(proxy.url, proxy_headers=headers, **options)
