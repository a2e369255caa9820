// Checks orders against the schema that the caller gives.
'use strict';

const Ajv = require('ajv');

/** @param {{schema: object, orders: unknown[]}} params */
exports.main = ({ schema, orders }) => {
  const validate = new Ajv({ allErrors: true, validateSchema: false }).compile(schema);
  const faultsOf = (/** @type {unknown} */ order) => (validate(order) ? [] : validate.errors);
  return { faults: orders.flatMap(faultsOf).map(({ instancePath, message }) => `${instancePath} ${message}`) };
};
