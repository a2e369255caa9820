// Needs: tweetnacl@1.0.3 (crypto)
const nacl = require('tweetnacl');

const hex = (bytes) => Buffer.from(bytes).toString('hex');

exports.main = () => ({ nonce: hex(nacl.randomBytes(nacl.box.nonceLength)), publicKey: hex(nacl.box.keyPair().publicKey) });
