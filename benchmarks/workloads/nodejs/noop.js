'use strict';

exports.main = () => ({});
