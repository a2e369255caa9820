// Needs: chance@1.1.13 (fake data)
const Chance = require('chance');

const chance = new Chance();

exports.main = () => ({ guid: chance.guid(), hash: chance.hash(), sentence: chance.sentence({ words: 12 }) });
