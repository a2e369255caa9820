// Needs: @paralleldrive/cuid2@3.3.0 (IDs)
const { createId, init } = require('@paralleldrive/cuid2');

const createLongId = init({ length: 32 });

// The time is hashed into the ID, so the only way to leave it out is to stop the clock.
function withoutTime(create) {
  const { now } = Date;
  Date.now = () => 0;
  try {
    return create();
  } finally {
    Date.now = now;
  }
}

exports.main = () => ({ idWithoutTime: withoutTime(createId), longWithoutTime: withoutTime(createLongId), id: createId() });
