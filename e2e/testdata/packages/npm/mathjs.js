// Needs: mathjs@15.3.0 (numerics)
const { all, create } = require('mathjs');

const math = create(all);

exports.main = () => ({ random: math.random([2]).join(), integers: math.randomInt([8], 1000).join() });
