// Passes a form of orders through an Express application, as a web action does, and adds up its cents by month.
'use strict';

const { IncomingMessage, ServerResponse } = require('node:http');
const { PassThrough } = require('node:stream');
// @ts-expect-error It comes with no types.
const express = require('express');

const app = express();
app.use(express.urlencoded({ extended: true }));
app.post('/shops/:shop/orders', (/** @type {any} */ request, /** @type {any} */ response) => {
  /** @type {Record<string, number>} */
  const totals = {};
  for (const { day, cents } of request.body.orders) {
    const month = new Date(`${day} UTC`).toISOString().slice(0, 7);
    totals[month] = (totals[month] ?? 0) + Number(cents);
  }
  response.json(totals);
});

/** @param {{form: string}} params */
exports.main = async ({ form }) => {
  const began = process.hrtime.bigint();
  // The containers that it is compared with have no network.
  /** @type {any} */
  const socket = new PassThrough();
  const request = Object.assign(new IncomingMessage(socket), {
    method: 'POST',
    url: '/shops/north/orders',
    headers: { 'content-type': 'application/x-www-form-urlencoded', 'content-length': String(form.length) },
    complete: true,
  });
  request.push(form);
  request.push(null);
  const response = new ServerResponse(request);
  response.assignSocket(socket);
  await new Promise((resolve) => app(request, response.on('finish', resolve)));
  const answer = JSON.parse(String(socket.read()).split('\r\n\r\n')[1]);
  return { answer, ms: Number(process.hrtime.bigint() - began) / 1e6 };
};
