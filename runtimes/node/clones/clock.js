// Keeps performance.timeOrigin in step with the wall clock. Node.js fixes it at start-up, which in a guest is before the
// wall clock has been set, so the timestamps that tracing libraries make from it would be wrong.
'use strict';

const MAX_DRIFT_MS = 250;

const wallClock = Date.now;
const sinceOrigin = performance.now.bind(performance);

function followWallClock() {
  let origin = performance.timeOrigin;
  Object.defineProperty(performance, 'timeOrigin', {
    configurable: true,
    get() {
      const implied = wallClock() - sinceOrigin();
      if (Math.abs(implied - origin) > MAX_DRIFT_MS) origin = implied;
      return origin;
    },
  });
}

module.exports = { followWallClock };
