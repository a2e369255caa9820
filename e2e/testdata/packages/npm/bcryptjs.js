// Needs: bcryptjs@3.0.3 (crypto)
const bcrypt = require('bcryptjs');

exports.main = async () => ({ salt: bcrypt.genSaltSync(4), hash: await bcrypt.hash('dummy', 4) });
