// Needs: crypto-js@4.2.0 (crypto)
const CryptoJS = require('crypto-js');

exports.main = () => ({
  words: CryptoJS.lib.WordArray.random(16).toString(),
  salt: CryptoJS.AES.encrypt('hello', 'dummy').salt.toString(),
});
