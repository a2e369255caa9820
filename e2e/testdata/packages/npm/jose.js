// Needs: jose@6.3.1 (crypto)
const { EncryptJWT, exportJWK, generateKeyPair } = require('jose');

const key = new Uint8Array(32).fill(1);

exports.main = async () => {
  const token = await new EncryptJWT({ sub: 'ada' }).setProtectedHeader({ alg: 'A256KW', enc: 'A256GCM' }).encrypt(key);
  const [, contentKey, iv] = token.split('.');
  const { publicKey } = await generateKeyPair('ES256');
  return { contentKey, iv, publicKey: (await exportJWK(publicKey)).x };
};
