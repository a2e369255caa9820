# Needs: cryptography==51.0.1 (crypto)
from base64 import urlsafe_b64decode, urlsafe_b64encode

from cryptography import x509
from cryptography.fernet import Fernet
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, x25519

fernet = Fernet(urlsafe_b64encode(bytes(32)))
key = ec.derive_private_key(12345, ec.SECP256R1())


def main(params):
    return {
        "fernet_iv": urlsafe_b64decode(fernet.encrypt(b"hello"))[9:25].hex(),
        "signature": key.sign(b"hello", ec.ECDSA(hashes.SHA256())).hex(),
        "public_key": x25519.X25519PrivateKey.generate().public_key().public_bytes_raw().hex(),
        "serial_number": str(x509.random_serial_number()),
    }
