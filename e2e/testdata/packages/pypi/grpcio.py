# Needs: grpcio==1.86.1 (cloud SDK)
import socket
from concurrent.futures import ThreadPoolExecutor

import grpc

ADDRESS = "127.0.0.1:15051"
NO_PROXY = [("grpc.enable_http_proxy", 0)]

credentials = grpc.ssl_channel_credentials()
channel = grpc.insecure_channel(ADDRESS, NO_PROXY)
shout = channel.unary_unary("/shop/Shout")


def call_own_server():
    methods = {"Shout": grpc.unary_unary_rpc_method_handler(lambda request, _: request.upper())}
    with ThreadPoolExecutor(1) as pool:
        server = grpc.server(pool, [grpc.method_handlers_generic_handler("shop", methods)])
        server.add_insecure_port(ADDRESS)
        server.start()
        assert shout(b"tea", timeout=60, wait_for_ready=True) == b"TEA"
        server.stop(10).wait(60)


def tls_random():
    """Returns the random field of a ClientHello, which comes from grpcio's own BoringSSL."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(60)
        with grpc.secure_channel(f"127.0.0.1:{server.getsockname()[1]}", credentials, NO_PROXY) as secure:
            call = secure.unary_unary("/shop/Shout").future(b"", timeout=60)
            with server.accept()[0] as peer:
                hello = peer.recv(43, socket.MSG_WAITALL)
            call.cancel()
    return hello[11:].hex()


def main(params):
    call_own_server()
    return {"tls_random": tls_random()}
