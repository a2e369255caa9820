// Needs: hyperid@4.0.0 (IDs)
const hyperid = require('hyperid');

const next = hyperid();
const nextForURL = hyperid({ urlSafe: true, fixedLength: true });

exports.main = () => ({ id: next(), urlSafe: nextForURL() });
