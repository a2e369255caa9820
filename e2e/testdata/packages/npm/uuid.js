// Needs: uuid@14.0.3 (IDs)
const { v1, v4, v7 } = require('uuid');

exports.main = () => {
  const [first, seventh] = [v1(), v7()];
  return { v4: v4(), v1: first, v1WithoutTime: first.slice(19), v7: seventh, v7WithoutTime: seventh.slice(14) };
};
