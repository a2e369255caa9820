// Renders an order's confirmation mail.
'use strict';

const Mustache = require('mustache');

const MAIL = `<h1>Thank you, {{customer.name}}</h1>
<p>Order {{id}} goes to {{customer.address.street}}, {{customer.address.city}}.</p>
<table>{{#items}}{{> row}}{{/items}}</table>
{{^items}}<p>Your order is empty.</p>{{/items}}
<p>Total: {{total}}</p>`;
const ROW = '<tr><td>{{title}}</td><td>{{quantity}}</td><td>{{cents}}</td><td>{{#tags}}<i>{{.}}</i>{{/tags}}{{#gift}} (gift){{/gift}}</td></tr>\n';

/** @param {{order: import('../cases.js').Order}} params */
exports.main = ({ order }) => {
  const total = order.items.reduce((sum, item) => sum + item.quantity * item.cents, 0);
  return { html: Mustache.render(MAIL, { ...order, total }, { row: ROW }) };
};
