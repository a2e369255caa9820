// Keeps performance.timeOrigin in step with the wall clock. Node.js fixes it at start-up, but a guest's monotonic clock
// stands still in a snapshot, so the timestamps that tracing libraries make from the two would lie in the past.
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
