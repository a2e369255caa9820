// Needs: lodash@4.18.1 (numerics)
const _ = require('lodash');

exports.main = () => ({ random: String(_.random(1, true)), shuffle: _.shuffle(_.range(24)).join(), sample: _.sampleSize(_.range(1000), 8).join() });
