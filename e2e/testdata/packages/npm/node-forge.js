// Needs: node-forge@1.5.0 (crypto)
const forge = require('node-forge');

const generator = forge.random.createInstance();

exports.main = () => ({
  bytes: forge.util.bytesToHex(forge.random.getBytesSync(16)),
  ownGenerator: forge.util.bytesToHex(generator.getBytesSync(16)),
  publicKey: forge.util.binary.hex.encode(forge.pki.ed25519.generateKeyPair().publicKey),
});
