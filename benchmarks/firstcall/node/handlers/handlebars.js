// Renders an order with the template that the caller gives.
'use strict';

const Handlebars = require('handlebars');

/** @param {{template: string, order: import('../cases.js').Order}} params */
exports.main = ({ template, order }) => {
  const helpers = { money: (/** @type {number} */ cents) => (cents / 100).toFixed(2) };
  return { html: Handlebars.compile(template)(order, { helpers }) };
};
