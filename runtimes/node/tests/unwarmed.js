// For --require: leaves out the use of HTTP and TLS before `ready`, which doubles the time that a launcher takes to start.
// Workers and forked children get the flag too, so this loads nothing of the launcher's.
'use strict';

require.cache[require.resolve('../anticipation.js')] = { loaded: true, exports: { anticipate: async () => {} } };
