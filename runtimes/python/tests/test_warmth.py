"""What the base snapshot has done ahead for HTTP and TLS does not show."""

import json
import subprocess
import sys
import textwrap

import pytest

pytestmark = pytest.mark.cpython


def both(start, source):
    """The action's answer, which must be the one that it gives in a plain interpreter."""
    agent = start(source)
    script = textwrap.dedent(source) + "\nimport json; print(json.dumps(main({})))"
    plain = subprocess.run([sys.executable, "-I", "-c", script], cwd=agent.dir, env={}, capture_output=True, check=True)
    answer = agent.restore().run()
    assert answer == json.loads(plain.stdout)
    return answer


def test_the_modules_are_forgotten(start):
    assert both(start, """
        import encodings, sys, urllib
        loaded = {"ssl", "_ssl", "socket", "http", "hashlib"} & set(sys.modules)
        main = lambda args: [list(loaded), hasattr(urllib, "request"), hasattr(encodings, "idna")]
    """) == [[], False, False]  # fmt: skip


def test_contexts_get_the_same_roots_and_do_not_share_what_is_added(start, tmp_path):
    (folder := tmp_path / "roots").mkdir()
    key, own = tmp_path / "key", folder / "own.pem"
    request = ["req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=localhost", "-keyout", key, "-out", own]
    for command in (request, ["rehash", folder]):
        subprocess.run(["openssl", *command], check=True, capture_output=True)
    answer = both(start, f"""
        import certifi, os, ssl
        def trusts(context):
            server, up, down = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.MemoryBIO(), ssl.MemoryBIO()
            server.load_cert_chain({str(own)!r}, {str(key)!r})
            client = context.wrap_bio(down, up, server_hostname="localhost")
            for side in (client, server.wrap_bio(up, down, server_side=True), client):
                try:
                    side.do_handshake()
                except ssl.SSLError as error:
                    if not isinstance(error, ssl.SSLWantReadError):
                        return False
            return True
        def main(args):
            contexts = [ssl.create_default_context(cafile=file) for file in (certifi.where(), None) * 2]
            contexts[0].load_verify_locations({str(own)!r})
            seen = [[trusts(one), one.get_ca_certs()] for one in contexts]
            for name, value in (("SSL_CERT_DIR", {str(folder)!r}), ("SSL_CERT_FILE", {str(own)!r})):
                os.environ[name] = value
                seen.append([trusts(one := ssl.create_default_context()), one.cert_store_stats()])
                del os.environ[name]
            return seen
    """)  # fmt: skip
    assert [trusted for trusted, _ in answer] == [True, False, False, False, True, True]
    assert len(answer[2][1]) > 100 and answer[5][1]["x509"] == 1


@pytest.mark.parametrize("earlier,heeded", [("os", True), ("hashlib", False)])
def test_openssl_reads_the_configuration_that_the_action_names_before_its_import(start, earlier, heeded):
    assert both(start, f"""
        import os, {earlier}
        with open("own.cnf", "w") as file:
            file.write("openssl_conf=a\\n[a]\\nssl_conf=b\\n[b]\\nsystem_default=c\\n[c]\\nOptions=UnsafeLegacyRenegotiation")
        os.environ["OPENSSL_CONF"] = "own.cnf"
        import ssl
        main = lambda args: [bool(ssl.create_default_context().options & 0x40000)]
    """) == [heeded]  # fmt: skip
