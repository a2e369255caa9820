# Needs: PyJWT[crypto]==2.15.1 (crypto)
import jwt
from cryptography.hazmat.primitives.asymmetric import ec

# With a fixed key and fixed claims, only the nonce makes two signatures differ.
key = ec.derive_private_key(12345, ec.SECP256R1())


def main(params):
    token = jwt.encode({"sub": "ada"}, key, "ES256")
    assert jwt.decode(token, key.public_key(), ["ES256"]) == {"sub": "ada"}
    return {"signature": token.split(".")[2]}
