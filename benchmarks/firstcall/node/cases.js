// The parameters of each handler, and a check of its answer that does not use the handler's library.
'use strict';

const assert = require('node:assert/strict');

/** @typedef {ReturnType<typeof makeOrder>} Order */

const CITIES = ['Den Haag', 'São Paulo', 'New York', 'Oslo'];
const TAGS = ['book', 'sale', 'fragile', 'new', 'import'];

/**
 * @template T
 * @param {number} length
 * @param {(index: number) => T} make
 */
const times = (length, make) => Array.from({ length }, (_, index) => make(index));

/**
 * @param {number} id
 * @param {number} size
 */
function makeOrder(id, size) {
  return {
    id,
    customer: { name: `Ada & Co ${id}`, address: { street: `${id} Mill Lane`, city: CITIES[id % CITIES.length] } },
    items: times(size, (i) => ({ title: `Part <${i}>`, quantity: 1 + (i % 3), cents: 250 + 10 * i + id, gift: i % 7 === 0, tags: TAGS.slice(i % 4, (i % 4) + 2) })),
  };
}

/**
 * An uncompressed bitmap that is grey in its top half, and has colours below.
 * @param {number} width a multiple of 4
 * @param {number} height
 */
function makePicture(width, height) {
  const header = Buffer.alloc(54);
  const pixels = Buffer.from(times(width * height * 3, (at) => (at >= (width * height * 3) / 2 ? 0x80 : (at * at) % 251)));
  header.write('BM');
  for (const [at, value] of [[2, 54 + pixels.length], [10, 54], [14, 40], [18, width], [22, height], [26, 1 | (24 << 16)]]) header.writeUInt32LE(value, at);
  return Buffer.concat([header, pixels]).toString('base64');
}

/** @param {number} n */
const section = (n) => `## Step ${n}

Some *emphasis*, some **strength**, \`code\` and a [link](https://example.org/${n}).
A second line ~~with a slip~~ ends the paragraph.

- one
- two
  1. nested

> A quotation.

| key | value |
|---|---|
| n | ${n} |

\`\`\`js
const n = ${n};
\`\`\`
`;

/** @param {Record<string, object>} properties */
const record = (properties) => ({ type: 'object', properties, required: Object.keys(properties), additionalProperties: false });
const text = { type: 'string', minLength: 1 };
const item = record({ title: text, quantity: { type: 'integer', minimum: 1 }, cents: { type: 'integer' }, gift: { type: 'boolean' }, tags: { type: 'array', items: { enum: TAGS } } });
const schema = record({ id: { type: 'integer', minimum: 1 }, customer: record({ name: text, address: record({ street: text, city: text }) }), items: { type: 'array', items: item } });

const template = `<h1>Invoice {{id}}</h1>{{#with customer}}<p>{{name}}, {{address.city}}</p>{{/with}}
<ol>{{#each items}}<li id="{{@index}}">{{title}}: {{quantity}} at {{money cents}}{{#if gift}} (gift){{else}}.{{/if}}
{{#each tags}}{{this}}{{#unless @last}}, {{/unless}}{{/each}}</li>{{/each}}</ol>`;

const order = makeOrder(7, 50);
const orders = times(40, (id) => makeOrder(id, 5));
/** @param {Order[]} some */
const worth = (some) => some.flatMap(({ items }) => items).reduce((sum, { quantity, cents }) => sum + quantity * cents, 0);

/** @type {Record<string, {params: object, check: (answer: any) => void}>} */
module.exports = {
  mustache: {
    params: { order },
    check({ html }) {
      assert.equal(html.split('<tr>').length, 51);
      assert.ok(html.includes('<td>Part &lt;49&gt;</td><td>2</td><td>747</td><td><i>sale</i><i>fragile</i> (gift)</td>'));
      assert.ok(html.endsWith(`Total: ${worth([order])}</p>`));
    },
  },
  handlebars: {
    params: { template, order },
    check({ html }) {
      assert.ok(html.startsWith('<h1>Invoice 7</h1><p>Ada &amp; Co 7, Oslo</p>'));
      assert.ok(html.endsWith('<li id="49">Part &lt;49&gt;: 2 at 7.47 (gift)\nsale, fragile</li></ol>'));
    },
  },
  marked: {
    params: { markdown: times(10, section).join('\n') },
    check({ headings, html }) {
      assert.deepEqual(headings, times(10, (n) => `Step ${n}`));
      for (const part of ['<a href="https://example.org/9">link</a>', '<del>with a slip</del>', '<td>9</td>']) assert.ok(html.includes(part), part);
    },
  },
  lodash: {
    params: { orders },
    check({ cities, tags }) {
      const cents = worth(orders.filter(({ customer }) => customer.address.city === 'Oslo'));
      assert.deepEqual(cities[0], { city: 'oslo', cents, largest: { id: 39, customer: { name: 'Ada & Co 39' } } });
      assert.deepEqual(tags, { book: 80, sale: 120, fragile: 80, new: 80, import: 40 });
    },
  },
  ajv: {
    params: { schema, orders },
    check: ({ faults }) => assert.deepEqual(faults, ['/id must be >= 1']),
  },
  jimp: {
    params: { picture: makePicture(128, 96), width: 64 },
    check({ height, corner, png }) {
      const file = Buffer.from(png, 'base64');
      assert.deepEqual([height, file.toString('latin1', 1, 4), file.readUInt32BE(16), file.readUInt32BE(20)], [48, 'PNG', 64, 48]);
      assert.ok([0x7f7f7fff, 0x808080ff].includes(corner), corner.toString(16));
    },
  },
};
