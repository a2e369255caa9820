# Needs: pycryptodome==4.8.1 (crypto)
from Crypto.Cipher import AES
from Crypto.PublicKey import ECC
from Crypto.Random import get_random_bytes, random


def main(params):
    return {
        "bytes": get_random_bytes(16).hex(),
        "bits": str(random.getrandbits(128)),
        "nonce": AES.new(bytes(32), AES.MODE_GCM).nonce.hex(),
        "key": str(ECC.generate(curve="P-256").d),
    }
