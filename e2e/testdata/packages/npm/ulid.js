// Needs: ulid@3.0.2 (IDs)
const { monotonicFactory, ulid } = require('ulid');

const next = monotonicFactory();

exports.main = () => {
  const [id, monotonic] = [ulid(), next()];
  return { id, idWithoutTime: id.slice(10), monotonic, monotonicWithoutTime: monotonic.slice(10) };
};
