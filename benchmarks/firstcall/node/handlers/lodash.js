// Sums up a day's orders by city and by tag.
'use strict';

const _ = require('lodash');

/** @typedef {import('../cases.js').Order} Order */

/** @param {{orders: Order[]}} params */
exports.main = ({ orders }) => {
  const worth = (/** @type {Order} */ order) => _.sumBy(order.items, (/** @type {any} */ item) => item.quantity * item.cents);
  const cities = _.map(_.groupBy(orders, 'customer.address.city'), (/** @type {Order[]} */ group, /** @type {string} */ city) => ({
    city: _.kebabCase(city),
    cents: _.sum(group.map(worth)),
    largest: _.pick(_.cloneDeep(_.maxBy(group, worth)), ['id', 'customer.name']),
  }));
  const tags = _(orders).flatMap('items').flatMap('tags').countBy().value();
  return _.merge({ currency: 'EUR' }, { cities: _.orderBy(cities, ['cents', 'city'], ['desc', 'asc']), tags });
};
