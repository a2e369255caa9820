'use strict';

/** @type {Record<string, string>} */
const FACTS = { hexagons: 'A hexagon has nine diagonals.', primes: 'There are 25 primes below 100.' };

/** @param {{slots: {topic: string}}} params */
exports.main = ({ slots }) => ({ speech: FACTS[slots.topic] ?? 'I know nothing of that.' });
