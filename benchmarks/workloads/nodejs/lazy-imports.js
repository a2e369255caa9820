// The workload imports, with its packages loaded inside main.
'use strict';

/** @param {{host: string}} params */
exports.main = ({ host }) => {
  const began = process.hrtime.bigint();
  const openwhisk = require('openwhisk');
  const redis = require('redis');
  // @ts-expect-error This version has no types.
  const uuid = require('uuid');
  const answer = [typeof openwhisk, typeof redis.createClient, uuid.v5(host, uuid.v5.DNS)];
  return { answer, ms: Number(process.hrtime.bigint() - began) / 1e6 };
};
