// Needs: jsonwebtoken@9.0.3 (crypto)
const { createECDH, createPrivateKey, createPublicKey } = require('node:crypto');
const jwt = require('jsonwebtoken');

// With a fixed key and fixed claims, only the nonce makes two signatures differ.
const secret = Buffer.alloc(32, 1);
const point = createECDH('prime256v1').setPrivateKey(secret).getPublicKey();
const [d, x, y] = [secret, point.subarray(1, 33), point.subarray(33)].map((bytes) => bytes.toString('base64url'));
const key = createPrivateKey({ format: 'jwk', key: { kty: 'EC', crv: 'P-256', d, x, y } });

exports.main = () => {
  const token = jwt.sign({ sub: 'ada' }, key, { algorithm: 'ES256', noTimestamp: true });
  jwt.verify(token, createPublicKey(key));
  return { signature: token.split('.')[2] };
};
