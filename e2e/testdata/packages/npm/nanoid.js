// Needs: nanoid@5.1.16 (IDs)
const { customAlphabet, nanoid } = require('nanoid');
const nonSecure = require('nanoid/non-secure');

const orderNumber = customAlphabet('0123456789ABCDEF', 24);

exports.main = () => ({ id: nanoid(), custom: orderNumber(), nonSecure: nonSecure.nanoid() });
