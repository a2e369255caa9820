// Keeps a list of items for each place, in CouchDB.
'use strict';

const { send } = require('../send.js');

/** @param {{database: string, intent: string, slots: {item: string, place: string}}} params */
exports.main = async ({ database, intent, slots: { item, place } }) => {
  const url = `${database}/${encodeURIComponent(place)}`;
  const list = (await send('GET', url)) ?? { items: [] };
  if (intent === 'add') {
    list.items.push(item);
    await send('PUT', url, list);
  }
  return { speech: `For ${place}: ${list.items.join(', ')}.` };
};
