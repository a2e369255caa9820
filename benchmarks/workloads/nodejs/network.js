// Answers at once with a small HTTP response, so that all of its time is the way there and back.
'use strict';

/** @param {{token: string}} params */
exports.main = ({ token }) => ({ answer: { statusCode: 200, headers: { 'Content-Type': 'text/plain' }, body: token } });
